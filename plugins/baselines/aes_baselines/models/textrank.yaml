description: The most central sentences by TextRank
stemmer: snowball
scorer: textrank

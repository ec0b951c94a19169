description: The most central sentences by LexRank
stemmer: snowball
scorer: lexrank

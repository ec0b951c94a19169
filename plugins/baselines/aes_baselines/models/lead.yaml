description: The opening sentences
stemmer: snowball
scorer: lead
selector: prefix

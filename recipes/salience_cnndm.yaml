description: Word salience on CNN/DailyMail; it builds the model news-en
extends: [parts/cnndm.yaml, parts/salience.yaml]
embedder: {type: skipgram, dim: 128, vocabulary: 20000, epochs: 3, frozen: false, dropout: 0}
# For news from other publishers, whose summaries keep closer to the opening sentence.
selector: {doubt: 0.3}
training:
  batch_size: 8  # in a few minutes, more steps beat larger ones
  monitor: rouge1

data:
  root: data/newsroom
  train: train.jsonl.gz
  validation: dev.jsonl.gz
  test: test.jsonl.gz
  origin: NewsRoom is released through a licence form at https://lil.nlp.cornell.edu/newsroom/.
budget:
  sentences: 2

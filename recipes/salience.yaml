description: Word salience on your own corpus; set data.train
extends: parts/salience.yaml
data:
  train: train.*
  validation: validation.*
  test: test.*
  origin: Name a file of (document, summary) pairs with data.train=FILE.
training:
  max_passes: 8
  max_steps: 8000
  warmup_steps: 20
  validate_every: 50
  validation_documents: 200

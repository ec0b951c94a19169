window:
  sentences: 200
  words: 64
embedder:
  type: skipgram
  vocabulary: 20000
  dropout: 0.0
  min_count: 3
  dim: 128
  context: 5
  epochs: 3
  frozen: false
features:
- type: repetition
sentence_encoder:
  type: cnn
  dim: 128
  layers: 2
  kernel: 3
  positions: false
  dropout: 0.1
document_encoder:
  type: transformer
  layers: 2
  heads: 4
  head_dim: 32
  hidden_dim: 256
  positions: true
  dropout: 0.1
classifier:
  type: difference
objectives:
- type: word_salience
  weight: 1.0
  dim: 128
  dropout: 0.0
  length_weight: 0.2
- type: furniture
  weight: 0.3
  share: 0.4
  dim: 64
- type: pair
  weight: 0.02
  negatives: 4
scorer:
  type: salience
  padding: 10.0
  furniture: 0.05
selector:
  type: expected_coverage
  pool: 10
  largest: 5
  floor: 0.1
  bigram_weight: 1.0
  length_factor: 1.0
  doubt: 0.3
  cut_quotation: 0.95
  leaning: 0.85
budget:
  sentences:
  words:
  ratio:
description: Word salience on CNN/DailyMail; it builds the bundled model
seed: 0
start_from:
data:
  train: train*
  validation: validation*
  test: test*
  split_seed: 0
  text_field:
  summary_field:
  references_field:
  origin: Without data.root, this recipe downloads CNN/DailyMail from the Hugging Face Hub.
training:
  device: auto
  precision: auto
  batch_size: 16
  learning_rate: 0.0015
  schedule: linear
  warmup_steps: 100
  weight_decay: 0.05
  clip_norm: 1.0
  max_passes: 3.0
  max_steps:
  max_minutes:
  patience: 20
  validate_every: 1200
  validation_documents: 1000
  monitor: rouge1
  checkpoint_every: 500
tracking:
  enabled: true
  experiment: aes

window: {sentences: 4096}
embedder: {type: scratch, dim: 128, vocabulary: 20000, dropout: 0.1}
features: [repetition]
sentence_encoder: {type: cnn, dim: 128, layers: 2, positions: false, dropout: 0.1}
document_encoder: {type: transformer, layers: 2, heads: 4, head_dim: 32, hidden_dim: 256, dropout: 0.1}
objectives:
  - word_salience
  - {type: furniture, weight: 0.3}
  - {type: pair, weight: 0.02, negatives: 4}
scorer: salience
selector: {type: expected_coverage, open_ended: true}
budget: {}
training:
  batch_size: 16
  learning_rate: 1.5e-3
  schedule: linear
  warmup_steps: 100
  weight_decay: 0.05
  clip_norm: 1
  max_passes: 3
  validate_every: 1200
  monitor: loss  # lower variance than ROUGE

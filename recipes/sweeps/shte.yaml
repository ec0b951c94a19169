description: SHTE on CNN/DailyMail
recipe: shte_cnndm
set:
  training: {max_steps: 4500, validate_every: 500, warmup_steps: 1000}
trials: 16
metric: rouge1
space:
  training.learning_rate: {low: 3e-4, high: 3e-3, log: true}
  embedder.dim: [64, 128]
  sentence_encoder.layers: [1, 2]
  document_encoder.heads: [2, 4, 6]
  document_encoder.dropout: {low: 0.0, high: 0.3}

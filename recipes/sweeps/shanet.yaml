description: SHA-NN on CNN/DailyMail
recipe: shanet_cnndm
set:
  training: {max_steps: 4500, validate_every: 500}
trials: 16
metric: rouge1
space:
  training.learning_rate: {low: 1e-4, high: 3e-3, log: true}
  sentence_encoder.dim: [128, 256, 512]
  document_encoder.dim: [128, 256, 512]
  sentence_encoder.dropout: {low: 0.0, high: 0.5}
  window.sentences: [20, 40, 80]

description: The hierarchical CNN on CNN/DailyMail
recipe: hcnn_cnndm
set:
  training: {max_steps: 4500, validate_every: 500}
trials: 16
metric: rouge1
space:
  training.learning_rate: {low: 1e-4, high: 5e-3, log: true}
  sentence_encoder.dim: [64, 128, 256]
  sentence_encoder.layers: [1, 2]
  document_encoder.kernel: [1, 3, 5]
  document_encoder.dropout: {low: 0.0, high: 0.4}

description: Word salience on your own corpus; set data.root or data.train
recipe: salience
trials: 16
metric: rouge1
asha: {grace_steps: 250}  # earlier scores predict the final one poorly
space:
  training.learning_rate: {low: 1e-3, high: 6e-3, log: true}
  training.weight_decay: {low: 0.03, high: 2.0, log: true}
  embedder.dropout: {low: 0.0, high: 0.4}
  sentence_encoder.dropout: {low: 0.0, high: 0.3}
  selector.leaning: [0.85, 1.0]

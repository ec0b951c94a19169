# Merged over parts/salience.yaml.
embedder: {type: scratch, dim: 128, vocabulary: 20000, dropout: 0}
sentence_encoder: {type: pretrained, frozen: false, dropout: 0.1}
training: {learning_rate: 1e-3}

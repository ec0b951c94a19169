# A network that trains and summarizes about twice as fast, and scores almost the same.
extends: salience.yaml
embedder: {type: scratch, dim: 64}
sentence_encoder: {dim: 64, layers: 1, dropout: 0}
document_encoder: {layers: 1, head_dim: 16, hidden_dim: 128}
objectives: [{type: word_salience, dim: 64}]
training: {learning_rate: 3e-3}

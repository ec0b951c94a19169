# Section 7 of the paper. Dropout and the length of an "epoch" are from the authors' code.
embedder: {type: skipgram, dim: 300, frozen: true}
sentence_encoder: &blstm {type: blstm, dim: 512, dropout: 0.3}
document_encoder: *blstm
scorer: attention
training:
  validate_every: 500

# docs/baselines.md lists the differences from the original.
window: {sentences: 100, words: 50}
embedder: {type: scratch, dim: 100, vocabulary: 50000, deviation: 0.1}
sentence_encoder: &blstm {type: blstm, dim: 400, dropout: 0.1}
document_encoder: *blstm
objectives: [{type: oracle_labels, head: summarunner}]
scorer: label_probability
training:
  batch_size: 64
  clip_norm: 1
  max_passes: 5
  validate_every: 500

# Section 7 of the paper. The length of an "epoch" is from the authors' code.
embedder: {type: scratch, dim: 128}
document_encoder: &transformer {type: transformer, layers: 2, heads: 6, head_dim: 64}
sentence_encoder: {<<: *transformer, positions: false}
scorer: attention_received
training:
  schedule: noam
  warmup_steps: 4000
  learning_rate: 1.4e-3  # Noam's peak: (128 * 4000) ** -0.5
  validate_every: 750

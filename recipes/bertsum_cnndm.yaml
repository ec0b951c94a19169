description: A supervised baseline in the manner of BertSumExt, on CNN/DailyMail; it needs a GPU
extends: parts/cnndm.yaml
# docs/baselines.md lists the differences from the original.
window: {sentences: 50, words: 128, truncate: true}
embedder: {type: scratch, dim: 8, vocabulary: 1000}  # required, and small so that BERT dominates
sentence_encoder:
  type: pretrained
  model: google-bert/bert-base-uncased
  context: document
  frozen: false
  rate_factor: 1
  dim: 768
document_encoder: {type: transformer, layers: 2, heads: 8, head_dim: 96, hidden_dim: 2048, dropout: 0.1}
objectives: [oracle_labels]
scorer: label_probability
selector: trigram_blocking
training:
  batch_size: 8
  accumulation: 4
  learning_rate: 2e-5
  schedule: noam
  warmup_steps: 10000
  max_steps: 50000
  validate_every: 1000
  checkpoint_every: 1000

description: Word salience on a document-level RoBERTa, on CNN/DailyMail; it needs a GPU
extends: [parts/cnndm.yaml, parts/salience.yaml, parts/pretrained.yaml]
window: {sentences: 100}
sentence_encoder: {model: FacebookAI/roberta-base, context: document, rate_factor: 0.03}
# Without furniture: a cased encoder would recognize its synthetic sentences by their lowercase.
objectives:
  - word_salience
  - {type: pair, weight: 0.02, negatives: 4}
training:
  batch_size: 8
  accumulation: 4
  warmup_steps: 1000
  max_passes: 2
  validate_every: 1000
  checkpoint_every: 1000
  monitor: rouge1

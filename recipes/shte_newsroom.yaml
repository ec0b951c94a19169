description: SHTE on NewsRoom
extends: [parts/shte.yaml, parts/newsroom.yaml]
training:
  batch_size: 64  # 128 pairs: one positive and one negative summary per document

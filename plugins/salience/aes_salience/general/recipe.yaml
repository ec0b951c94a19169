window:
  sentences: 4096
  words: 128
  truncate: false
stemmer: snowball
embedder:
  type: scratch
  vocabulary: 50000
  dropout: 0.15
  text_dropout: 0.08
  min_count: 3
  dim: 64
  deviation: 0.03
features:
- type: repetition
- type: shape
- type: position
sentence_encoder:
  type: cnn
  dim: 64
  layers: 1
  kernel: 3
  positions: false
  dropout: 0.0
document_encoder:
  type: transformer
  layers: 1
  heads: 4
  head_dim: 16
  hidden_dim: 128
  positions: true
  dropout: 0.1
classifier:
  type: difference
objectives:
- type: word_salience
  weight: 1.0
  dim: 64
  dropout: 0.0
  length_weight: 0.2
  length_balance: 0.5
  lead_prior: 0.15
- type: furniture
  weight: 0.3
  share: 0.4
  dim: 64
- type: overlap
  weight: 0.02
scorer:
  type: salience
  padding: 10.0
  furniture: 0.05
selector:
  type: expected_coverage
  pool: 10
  largest: 5
  floor: 0.05
  bigram_weight: 1.5
  length_factor: 1.0
  doubt: 0.0
  cut_quotation: 0.95
  leaning: 0.85
  open_ended: true
  min_fill: 0.75
  prose_only: true
combiner:
query_scorer:
  type: bm25
  k1: 0.6
  b: 0.5
  previous_credit: 0.5
  next_credit: 0.4
  ngram_weight: 1.0
budget:
  sentences:
  words:
  ratio:
description: Word salience on 20 corpora in 7 languages; it builds the default model
seed: 0
start_from:
optimizer:
  type: adamw
  beta1: 0.9
  beta2: 0.999
  epsilon: 1e-08
callbacks: []
metrics: []
data:
  text_field:
  summary_field:
  references_field:
  train:
  - text_field:
    summary_field:
    references_field:
    path: cnndm
    name: cnndm
    weight: 30.0
    validation:
    test:
    terms: Hermann et al. 2015, See et al. 2017; no known licence
  - text_field:
    summary_field:
    references_field:
    path: guardian
    name: guardian
    weight: 4.0
    validation:
    test:
    terms: Guardian News & Media; none stated
  - text_field:
    summary_field:
    references_field:
    path: inshorts
    name: inshorts
    weight: 4.0
    validation:
    test:
    terms: Inshorts; none stated
  - text_field:
    summary_field:
    references_field:
    path: entertainment_news
    name: entertainment_news
    weight: 4.0
    validation:
    test:
    terms: FakeNewsNet, Shu et al. 2018; none stated
  - text_field:
    summary_field:
    references_field:
    path: xsum
    name: xsum
    weight: 2.0
    validation:
    test:
    terms: Narayan et al. 2018; MIT or CC BY-SA, by source
  - text_field:
    summary_field:
    references_field:
    path: arxiv_cs
    name: arxiv_cs
    weight: 2.0
    validation:
    test:
    terms: PeerRead, Kang et al. 2018; none stated
  - text_field:
    summary_field:
    references_field:
    path: elife
    name: elife
    weight: 1.5
    validation:
    test:
    terms: eLife and its authors; CC BY or CC0
  - text_field:
    summary_field:
    references_field:
    path: elife_insight
    name: elife_insight
    weight: 2.0
    validation:
    test:
    terms: eLife and its authors; CC BY or CC0
  - text_field:
    summary_field:
    references_field:
    path: in_abs
    name: in_abs
    weight: 2.0
    validation:
    test:
    terms: Shukla et al. 2022; none stated
  - text_field:
    summary_field:
    references_field:
    path: qmsum
    name: qmsum
    weight: 0.5
    validation:
    test:
    terms: Zhong et al. 2021; MIT
  - text_field:
    summary_field:
    references_field:
    path: ectsum
    name: ectsum
    weight: 1.5
    validation:
    test:
    terms: Mukherjee et al. 2022; its repository is GPL-3.0
  - text_field:
    summary_field:
    references_field:
    path: wikipedia
    name: wikipedia
    weight: 1.2
    validation:
    test:
    terms: Wikipedia contributors; CC BY-SA 3.0
  - text_field:
    summary_field:
    references_field:
    path: wikihow
    name: wikihow
    weight: 0.5
    validation:
    test:
    terms: wikiHow contributors; none stated
  - text_field:
    summary_field:
    references_field:
    path: reddit_tifu
    name: reddit_tifu
    weight: 2.0
    validation:
    test:
    terms: Kim et al. 2019; MIT by its mirror
  - text_field:
    summary_field:
    references_field:
    path: es_upvnews
    name: es_upvnews
    weight: 3.0
    validation:
    test:
    terms: Universitat Politècnica de València; none stated
  - text_field:
    summary_field:
    references_field:
    path: fr_orangesum
    name: fr_orangesum
    weight: 4.0
    validation:
    test:
    terms: Kamal Eddine et al. 2020; CC BY-SA 4.0
  - text_field:
    summary_field:
    references_field:
    path: ru_rt
    name: ru_rt
    weight: 2.5
    validation:
    test:
    terms: RT, collected by M. Nefedov; none stated
  - text_field:
    summary_field:
    references_field:
    path: id_indosum
    name: id_indosum
    weight: 3.0
    validation:
    test:
    terms: Kurniawan and Louvan 2018; CC BY-SA 4.0
  - text_field:
    summary_field:
    references_field:
    path: vi_vietnews
    name: vi_vietnews
    weight: 3.0
    validation:
    test:
    terms: Nguyen et al. 2019; none stated
  - text_field:
    summary_field:
    references_field:
    path: pl_psc
    name: pl_psc
    weight: 1.2
    validation:
    test:
    terms: Ogrodniczuk and Kopeć 2014; CC BY 3.0
  validation:
  test:
  split_seed: 0
  origin: Each corpus is a directory of train, validation and test files. See docs/quality.md.
  terms: ''
training:
  device: auto
  precision: auto
  graphs: true
  loader_workers:
  workers: 1
  batch_size: 16
  accumulation: 1
  learning_rate: 0.003
  schedule: linear
  warmup_steps: 100
  weight_decay: 0.05
  clip_norm: 1.0
  max_passes: 2.5
  max_steps:
  max_minutes:
  patience: 20
  validate_every: 2000
  validation_documents: 1000
  monitor: loss
  direction:
  checkpoint_every: 500
tracking:
  enabled: true
  experiment: aes
  name:

description: Word salience on 20 corpora in 7 languages; it builds the default model
extends: parts/salience_small.yaml
window: {words: 128}
stemmer: snowball
embedder: {vocabulary: 50000, dropout: 0.15, text_dropout: 0.08}
features: [repetition, shape, position]
objectives:
  - {type: word_salience, dim: 64, length_balance: 0.5, lead_prior: 0.15}
  - {type: furniture, weight: 0.3}
  - {type: overlap, weight: 0.02}
selector: {bigram_weight: 1.5, floor: 0.05, min_fill: 0.75, prose_only: true}
data:
  origin: Each corpus is a directory of train, validation and test files. See docs/quality.md.
  train:
    - {path: cnndm, weight: 30, terms: "Hermann et al. 2015, See et al. 2017; no known licence"}
    - {path: genres/guardian, weight: 4, terms: "Guardian News & Media; none stated"}
    - {path: genres/inshorts, weight: 4, terms: "Inshorts; none stated"}
    - {path: genres/entertainment_news, weight: 4, terms: "FakeNewsNet, Shu et al. 2018; none stated"}
    - {path: genres/xsum, weight: 2, terms: "Narayan et al. 2018; MIT or CC BY-SA, by source"}
    - {path: genres/arxiv_cs, weight: 2, terms: "PeerRead, Kang et al. 2018; none stated"}
    - {path: genres/elife, weight: 1.5, terms: "eLife and its authors; CC BY or CC0"}
    - {path: genres/elife_insight, weight: 2, terms: "eLife and its authors; CC BY or CC0"}
    - {path: genres/in_abs, weight: 2, terms: "Shukla et al. 2022; none stated"}
    - {path: genres/qmsum, weight: 0.5, terms: "Zhong et al. 2021; MIT"}
    - {path: genres/ectsum, weight: 1.5, terms: "Mukherjee et al. 2022; its repository is GPL-3.0"}
    - {path: genres/wikipedia, weight: 1.2, terms: "Wikipedia contributors; CC BY-SA 3.0"}
    - {path: genres/wikihow, weight: 0.5, terms: "wikiHow contributors; none stated"}
    - {path: genres/reddit_tifu, weight: 2, terms: "Kim et al. 2019; MIT by its mirror"}
    - {path: genres/es_upvnews, weight: 3, terms: "Universitat Politècnica de València; none stated"}
    - {path: genres/fr_orangesum, weight: 4, terms: "Kamal Eddine et al. 2020; CC BY-SA 4.0"}
    - {path: genres/ru_rt, weight: 2.5, terms: "RT, collected by M. Nefedov; none stated"}
    - {path: genres/id_indosum, weight: 3, terms: "Kurniawan and Louvan 2018; CC BY-SA 4.0"}
    - {path: genres/vi_vietnews, weight: 3, terms: "Nguyen et al. 2019; none stated"}
    - {path: genres/pl_psc, weight: 1.2, terms: "Ogrodniczuk and Kopeć 2014; CC BY 3.0"}
training:
  max_passes: 2.5
  validate_every: 2000

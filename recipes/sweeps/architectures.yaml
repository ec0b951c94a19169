description: SHA-NN, SHTE and the hierarchical CNN against each other, on CNN/DailyMail
recipe: shte_cnndm
set:
  training: {max_steps: 4500, validate_every: 500, warmup_steps: 250}
trials: 12
metric: rouge1
space:
  recipe: [shanet_cnndm, shte_cnndm, hcnn_cnndm]
  training.learning_rate: {low: 2e-4, high: 3e-3, log: true}

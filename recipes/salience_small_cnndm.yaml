description: A small word-salience model on CNN/DailyMail, for a few minutes on a CPU
extends: [parts/cnndm.yaml, parts/salience_small.yaml]
training: {learning_rate: 4e-3, validate_every: 5000}

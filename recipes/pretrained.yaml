description: Word salience on a fine-tuned MiniLM, on your own corpus; set data.train
extends: [salience, parts/pretrained.yaml]
training: {max_passes: 2, validate_every: 125}

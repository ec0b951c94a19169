description: Word salience on a fine-tuned MiniLM, on CNN/DailyMail; it needs a GPU
extends: [parts/cnndm.yaml, parts/salience.yaml, parts/pretrained.yaml]

data:
  root: hf://datasets/abisee/cnn_dailymail/3.0.0
  train: train*
  validation: validation*
  test: test*
  origin: Without data.root, this recipe downloads CNN/DailyMail from the Hugging Face Hub.
budget:
  sentences: 3

description: SHA-NN on CNN/DailyMail
extends: [parts/shanet.yaml, parts/cnndm.yaml]

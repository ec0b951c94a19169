description: A hierarchical CNN on CNN/DailyMail
extends: [parts/hcnn.yaml, parts/cnndm.yaml]

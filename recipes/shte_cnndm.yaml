description: SHTE on CNN/DailyMail
extends: [parts/shte.yaml, parts/cnndm.yaml]

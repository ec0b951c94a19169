description: A supervised baseline in the manner of SummaRuNNer, on CNN/DailyMail
extends: [parts/cnndm.yaml, parts/summarunner.yaml]

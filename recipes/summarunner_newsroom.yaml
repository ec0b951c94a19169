description: A supervised baseline in the manner of SummaRuNNer, on NewsRoom
extends: [parts/newsroom.yaml, parts/summarunner.yaml]

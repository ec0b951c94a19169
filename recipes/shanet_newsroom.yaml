description: SHA-NN on NewsRoom
extends: [parts/shanet.yaml, parts/newsroom.yaml]

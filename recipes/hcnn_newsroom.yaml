description: A hierarchical CNN on NewsRoom
extends: [parts/hcnn.yaml, parts/newsroom.yaml]

description: SHTE on NewsRoom, with gated
extends: shte_newsroom
sentence_encoder: gated

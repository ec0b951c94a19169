# The paper gives no settings for this architecture; these are ours.
embedder: {type: skipgram, dim: 300, frozen: true}
sentence_encoder: {type: cnn, dim: 256, positions: false}
document_encoder: {type: cnn, dim: 256}
scorer: activation_norm

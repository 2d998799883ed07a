# The paper's baseline: one 512-wide temporal stream, no TADI, no SSIA.
extends: rtaformer-b
model:
  temporal: {streams: joint, injection: none, saliency: 0}
train:
  loss: {ssia: 0}

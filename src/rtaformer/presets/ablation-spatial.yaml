# Components table: spatial parsing alone.
extends: rtaformer-b
model:
  temporal: null
train:
  loss: {ssia: 0}

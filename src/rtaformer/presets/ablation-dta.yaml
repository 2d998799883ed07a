# Components table: spatial parsing + DTA (with TADI), no SSIA.
extends: rtaformer-b
train:
  loss: {ssia: 0}

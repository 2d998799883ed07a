# Components table: spatial parsing + SSIA.
extends: rtaformer-b
model:
  temporal: null

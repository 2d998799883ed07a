# Injection table: the raw displacement.
extends: rtaformer-b
model:
  temporal: {injection: raw}

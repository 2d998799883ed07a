# Injection table: temporal aggregation that never sees the displacement.
extends: rtaformer-b
model:
  temporal: {injection: none, saliency: 0}

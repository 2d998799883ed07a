# Injection table: temporal aggregation with nothing injected. References are still ranked by saliency.
extends: rtaformer-b
model:
  temporal: {injection: none}

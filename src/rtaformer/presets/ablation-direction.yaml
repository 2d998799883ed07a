# Injection table: the displacement's direction alone.
extends: rtaformer-b
model:
  temporal: {injection: direction}

# The ablations' recipe, for clips from `data simulate --hard`: the published design at the size of `sim`.
extends: sim
model:
  spatial: {queries: 8}
  temporal: {change_head: false, track: false, past: 2, future: 0}
train:
  spatial: {steps: 2500, views: 1}
  temporal: {steps: 800, batch: 32, learning_rate: 3.0e-3, weight_decay: 0.5, views: 1}
  hold_out: 0.5
  validations: 1

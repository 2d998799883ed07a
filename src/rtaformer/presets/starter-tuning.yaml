# Takes any preset's place when `--from` names a model with a detector.
extends: starter
model:
  adapter: true
train:
  spatial: {steps: 200, batch: 16, learning_rate: 1.0e-2, weight_decay: 0.1, views: 2}
  loss: {object_balance: 0, predicate_balance: 0}
  augment: {degrade: false, given: false}
  validations: 3

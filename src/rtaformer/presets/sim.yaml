# Small enough to train from nothing on two cores, on clips from `data simulate`.
model:
  backbone: {id: facebook/dinov2-small, width: 384, depth: 12, layers: [3, 12]}
  picture: {size: [224, 168]}
  spatial:
    width: 128
    heads: 4
    feedforward: 256
    dropout: 0
    queries: 16
    encoder_layers: 0
    pair_layers: 3
    relation_layers: 2
    relation_feedforward: 256
    pre_norm: true
    add_positions: true
  temporal: {feedforward: 256, change_head: true, track: true, past: 1, future: 1}
train:
  spatial:
    {steps: 2000, batch: 8, optimiser: muon, learning_rate: 2.5e-3, weight_decay: 0.05, warmup: 0.03, decay: 0.7, views: 2}
  temporal:
    {steps: 400, batch: 16, optimiser: muon, learning_rate: 1.0e-3, weight_decay: 0.05, warmup: 0.05, decay: 0.7, views: 2}
  clip_norm: 1.0
  validations: 2

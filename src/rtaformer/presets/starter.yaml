# DETR proposes boxes, SigLIP reads a crop around each person, and a small trained part names and relates them.
model:
  detector: {}
  backbone: {kind: siglip, id: google/siglip-base-patch16-224, width: 768, depth: 12}
  text_encoder: {}
  picture: {size: [224, 224]}
  spatial:
    width: 96
    heads: 4
    queries: 192
    encoder_layers: 0
    pair_layers: 1
    feedforward: 256
    relation_layers: 1
    relation_feedforward: 256
    pre_norm: true
    add_positions: true
  temporal: null
  smoothing: {}
  pace: {}
train:
  spatial: {steps: 3000, batch: 32, accumulate: 1, learning_rate: 2.0e-3, weight_decay: 0.2, warmup: 0.05, decay: 0.7, views: 3}
  temporal: {steps: 300, batch: 8, learning_rate: 1.0e-4, weight_decay: 0.05, warmup: 0.1, decay: 0.7, views: 2}
  loss: {object: 20, no_object: 1.0, box: 10, giou: 6, focal_gamma: 0, ssia: 0, object_balance: 0.75, predicate_balance: 0.4}
  augment: {degrade: true, given: true}
  validations: 1
  clip_norm: 1.0
  half: true

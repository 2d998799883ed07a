# A frozen COCO DETR finds people and objects; a small trained part says how they relate.
# It learns predicates from boxes alone too, but no new objects.
model:
  backbone: {kind: detr, id: facebook/detr-resnet-50}
  picture: {size: [640, 480], keep_aspect: true}
  spatial: {relation_layers: 1, relation_feedforward: 256}
  prior: {ground: floor}
  temporal: {streams: relation, feedforward: 256, align: true, change_head: true, track: true, past: 1, future: 1}
train:
  spatial: {steps: 1000, batch: 8, learning_rate: 1.0e-3, weight_decay: 0.05, warmup: 0.05, decay: 0.7, views: 6}
  temporal: {steps: 300, batch: 8, learning_rate: 1.0e-4, weight_decay: 0.05, warmup: 0.1, decay: 0.7, views: 6}
  loss: {focal_gamma: 0, ssia: 0}
  augment: {crop: 0.5, colour: 0.3}
  prior_batch: 96
  validations: 5
  clip_norm: 1.0
  half: true

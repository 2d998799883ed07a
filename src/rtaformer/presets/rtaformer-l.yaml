# As published, on ViT-L/14.
model:
  backbone: {id: facebook/dinov2-large, width: 1024, depth: 24}

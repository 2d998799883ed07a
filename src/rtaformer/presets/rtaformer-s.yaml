# As published, on DINOv2 ViT-S/14. Every other setting is the default in config.py.
model:
  backbone: {id: facebook/dinov2-small, width: 384, depth: 12}

# As published, on ViT-B/14. The last row of both ablation tables.
model:
  backbone: {id: facebook/dinov2-base, width: 768, depth: 12}

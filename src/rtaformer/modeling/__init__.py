"""The network.

Tensors are batch-first. Shapes: B clips, T frames, Q queries, N patches, D width, C object classes,
P predicates, F families. Boxes here are centre and size, as shares of the picture.
"""

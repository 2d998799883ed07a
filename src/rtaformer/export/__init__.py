"""From a network to ONNX."""

"""Frame encoders and clip backbones."""

"""Decoding phases with what the training labels say of their order and lengths."""

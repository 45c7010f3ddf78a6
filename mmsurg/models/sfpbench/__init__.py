"""The clip model and the heads that SFPBench fine-tunes."""

"""HID-SSM's temporal model, which also serves as the Mamba-2 baseline."""

# The causal HID-SSM on a pretrained encoder that is never fine-tuned, so there is no stage 1.
_base_ = "causal_cholec80.py"

stages = dict(_delete_=True)

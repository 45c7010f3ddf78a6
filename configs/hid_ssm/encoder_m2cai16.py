_base_ = "encoder_cholec80.py"

data = dict(name="m2cai16")

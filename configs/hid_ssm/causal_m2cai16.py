_base_ = "causal_cholec80.py"

data = dict(name="m2cai16")
stages = dict(encoder=dict(config="{{fileDirname}}/encoder_m2cai16.py"))

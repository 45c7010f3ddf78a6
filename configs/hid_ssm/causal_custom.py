_base_ = "causal_cholec80.py"

data = dict(name="custom")
stages = dict(encoder=dict(config="{{fileDirname}}/encoder_custom.py"))

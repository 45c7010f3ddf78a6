_base_ = "causal_cholec80.py"

data = dict(name="autolaparo")
stages = dict(encoder=dict(config="{{fileDirname}}/encoder_autolaparo.py"))

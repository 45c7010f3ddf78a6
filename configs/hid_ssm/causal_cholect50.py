_base_ = "causal_cholec80.py"

data = dict(name="cholect50")
stages = dict(encoder=dict(config="{{fileDirname}}/encoder_cholect50.py"))

_base_ = "causal_cholec80.py"

data = dict(name="heichole")
model = dict(cls_head=dict(global_layers=5))
stages = dict(encoder=dict(config="{{fileDirname}}/encoder_heichole.py"))

_base_ = "causal_autolaparo.py"

model = dict(cls_head=dict(causal=False, global_layers=4))

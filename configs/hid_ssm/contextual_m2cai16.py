_base_ = "causal_m2cai16.py"

model = dict(cls_head=dict(causal=False, global_layers=4))

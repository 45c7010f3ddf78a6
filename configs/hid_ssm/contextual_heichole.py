_base_ = "causal_heichole.py"

model = dict(cls_head=dict(causal=False, global_layers=4))

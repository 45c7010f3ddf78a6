_base_ = "causal_cholec80.py"

model = dict(cls_head=dict(causal=False, global_layers=5))

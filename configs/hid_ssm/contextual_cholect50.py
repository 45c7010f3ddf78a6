_base_ = "causal_cholect50.py"

model = dict(cls_head=dict(causal=False, global_layers=4))

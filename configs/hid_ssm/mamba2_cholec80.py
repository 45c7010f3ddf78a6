# A baseline on the same features: plain Mamba-2. For another dataset, set data.name.
_base_ = "causal_cholec80.py"

model = dict(cls_head=dict(local_layers=0, alpha=1.0, exact_hold=False))

# A baseline on the same features: TeCNO's causal TCN. For another dataset, set data.name.
_base_ = "causal_cholec80.py"

model = dict(cls_head=dict(_delete_=True, type="TeCNOHead", width=64, stages=2, layers=8))
optim_wrapper = dict(optimizer=dict(lr=5e-4))
train_cfg = dict(max_epochs=40)

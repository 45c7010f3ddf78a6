# Table 3, for any method. For a SurgFUTR row, `mmsurg sfpbench` scores its pretraining instead.
_base_ = "../_base_/sfpbench.py"

data = dict(
    track="verb",
    clip_sampler=dict(type="StateChangeSampler", window=3, stride_present=10, stride_absent=100),
)
val_evaluator = dict(type="StateChangeMetric")
test_evaluator = dict(type="StateChangeMetric")
optim_wrapper = dict(optimizer=dict(lr=1e-4))
method = method_by_default = "videomae_kinetics"

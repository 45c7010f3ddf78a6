_base_ = "clips.py"

data = dict(
    track="verb",
    clip_sampler=dict(type="StateChangeSampler", window=3, stride_present=10, stride_absent=100),
)
val_evaluator = dict(type="StateChangeMetric")
test_evaluator = dict(type="StateChangeMetric")

# SFP-II: the minutes until each phase.
_base_ = "../_base_/sfpbench.py"

data = dict(
    track="phase",
    clip_sampler=dict(type="SlidingWindowSampler", target="transition", published="state_change"),
)
val_evaluator = dict(type="TransitionMetric")
test_evaluator = dict(type="TransitionMetric")
default_hooks = dict(checkpoint=dict(save_best="transition/main", rule="less"))

# The pretraining of the "Phase" row: the phase of each of Algorithm 2's clips.
_base_ = "../_base_/sfpbench.py"

data = dict(
    track="phase",
    protocol="published",
    clip_sampler=dict(type="SlidingWindowSampler", target="class", published="state_change"),
)
val_evaluator = dict(type="AnticipationMetric")
test_evaluator = dict(type="AnticipationMetric")
default_hooks = dict(checkpoint=dict(save_best="anticipation/mAP"))
optim_wrapper = dict(optimizer=dict(lr=1e-4))
method = method_by_default = "videomae_kinetics"

# The forecaster: the causal HID-SSM on the features of the same encoder stage, and the clock.
_base_ = "../hid_ssm/causal_cholec80.py"

# The steps are the dataset's, if it has any, and the horizons are those below.
model = dict(cls_head=dict(type="ForecastHead", dropout=0.1))
train_dataloader = dict(dataset=dict(horizons=[2, 3, 5]))
val_dataloader = dict(train_dataloader)
test_dataloader = dict(dataset=dict(train_dataloader["dataset"], with_val=False))
param_scheduler = dict(type="WarmupCosineLR", by_epoch=False, warmup_share=0.05)

val_evaluator = dict(
    type="ForecastMetric",
    tasks=dict(
        rsd=dict(track="phase", clip_sampler=dict(type="SlidingWindowSampler", target="rsd")),
        phase_transition=dict(
            track="phase", clip_sampler=dict(type="SlidingWindowSampler", target="transition")
        ),
        step_transition=dict(
            track="step", clip_sampler=dict(type="SlidingWindowSampler", target="transition")
        ),
    ),
)
test_evaluator = dict(val_evaluator)
default_hooks = dict(checkpoint=dict(save_best="forecast/error", rule="less"))

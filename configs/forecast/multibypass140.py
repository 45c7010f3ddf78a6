_base_ = "cholec80.py"

data = dict(name="multibypass140")
# SFPBench's clips are 8 s long on this dataset.
val_evaluator = dict(
    tasks=dict(
        rsd=dict(clip_sampler=dict(clip_seconds=8, unit=10)),
        phase_transition=dict(clip_sampler=dict(clip_seconds=8)),
        step_transition=dict(clip_sampler=dict(clip_seconds=8)),
    )
)
test_evaluator = dict(val_evaluator)

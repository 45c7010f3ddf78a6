_base_ = "rsd_cholect50.py"

data = dict(
    name="multibypass140",
    split=dict(name="strasbourg_fold0"),
    clip_sampler=dict(published="windows", clip_seconds=8, unit=10),
)

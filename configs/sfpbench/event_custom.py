# SFP-IV and V on your own data: which class of a track starts in 1, 3 or 5 seconds.
_base_ = "triplet_cholect50.py"

data = dict(
    name="custom",
    track="step",
    clip_sampler=dict(classes=None, steady=0, holes_are_quiet=True, published=None),
)

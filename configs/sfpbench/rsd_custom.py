_base_ = "rsd_cholect50.py"

data = dict(name="custom", clip_sampler=dict(published=None))

_base_ = "phase_transition_cholect50.py"

data = dict(name="custom", clip_sampler=dict(published=None))

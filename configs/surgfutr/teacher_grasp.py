_base_ = "teacher_cholect50.py"

data = dict(
    name="grasp",
    track="step",
    clip_sampler=dict(window=4, stride_present=90, stride_absent=50),
    num_frames=4,
)

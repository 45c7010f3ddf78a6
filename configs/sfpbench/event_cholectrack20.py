# SFP-V: which event starts in 1, 3 or 5 seconds.
_base_ = "triplet_cholect50.py"

data = dict(
    name="cholectrack20",
    track="event",
    clip_sampler=dict(classes=["bleeding", "smoke", "occluded"], steady=0, published="events"),
    # Only its test videos have an mp4. Their clips must be spaced like the others'.
    one_frame_a_second=True,
)
train_cfg = dict(max_epochs=20)
param_scheduler = dict(warmup_share=0.05, min_lr=1e-7)

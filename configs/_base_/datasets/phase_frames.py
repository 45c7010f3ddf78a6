_base_ = "phase_features.py"

# A sample is up to 100 evenly spaced frames of one video.
val_dataloader = dict(
    num_workers=4,
    dataset=dict(
        frames_per_sample=100, pipeline=[dict(type="LoadClipFrames"), dict(type="PackSequence")]
    ),
)
train_dataloader = dict(val_dataloader)
test_dataloader = dict(val_dataloader)

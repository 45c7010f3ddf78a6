# Shared by the three datasets below. The options are described in docs/data.md.
data = dict(
    name="cholect50",
    root=None,
    split=dict(name="default"),
    videos=None,
    prefer="video",
    num_frames=8,
    size=224,
)

train_dataloader = dict(
    # For all processes together. A `batch_size`, which is for each process, would win over it.
    global_batch_size=16,
    num_workers=8,
    sampler=dict(type="SeededSampler", shuffle=True),
    dataset=dict(
        type="SurgicalClipDataset",
        subset="train",
        pipeline=[
            dict(type="LoadClipFrames"),
            dict(type="ClipRandAugment", num_ops=4, probability=0.5, level=7),
            dict(type="PackClips"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="SurgicalClipDataset",
        subset="val",
        pipeline=[dict(type="LoadClipFrames"), dict(type="PackClips")],
    ),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], subset="test"))

# Shared by the three datasets below. The options are described in docs/data.md.
data = dict(
    name="cholec80",
    root=None,
    split=dict(name="default"),
    videos=None,
    prefer="video",
    track="phase",
    size=224,
    features=None,
)

# A sample is one whole video.
train_dataloader = dict(
    # For all processes together. A `batch_size`, which is for each process, would win over it.
    global_batch_size=1,
    num_workers=0,
    sampler=dict(type="SeededSampler", shuffle=True),
    dataset=dict(
        type="SurgicalSequenceDataset",
        subset="train",
        pipeline=[dict(type="LoadSequenceFeatures"), dict(type="PackSequence")],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(train_dataloader["dataset"], subset="val"),
)
# The validation videos come along for the paper's figure, which covers both.
test_dataloader = dict(
    val_dataloader, dataset=dict(val_dataloader["dataset"], subset="test", with_val=True)
)

val_evaluator = dict(type="PhaseMetric")
test_evaluator = dict(type="PhaseMetric")

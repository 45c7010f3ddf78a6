# What `mmsurg fit` starts from: a probe and a small HID-SSM on frozen features, and a decoder.
# It sets the stride and the epochs from the data, and keeps the heads that do best.
_base_ = [
    "../_base_/datasets/phase_features.py",
    "../_base_/schedules/adam_20e.py",
    "../_base_/runtime.py",
]

data = dict(name="custom", crop_borders=True)
model = dict(
    type="PhaseRecognizer",
    backbone=dict(
        type="TimmImageEncoder",
        model_name="vit_small_patch14_dinov2.lvd142m",
        pretrained=True,
        max_min_pool=True,
    ),
    cls_head=dict(
        type="EnsembleHead",
        causal=False,
        heads=dict(
            probe=dict(type="LinearProbeHead"),
            hid_ssm=dict(
                type="StridedHead",
                stride=8,
                head=dict(
                    type="HIDSSMHead",
                    width=64,
                    state_size=16,
                    head_channels=32,
                    proposal_layers=1,
                    global_layers=2,
                    dropout=0.2,
                ),
            ),
        ),
    ),
    decoder=dict(type="HMMDecoder"),
    data_preprocessor=dict(type="SequencePreprocessor"),
)

train_dataloader = dict(
    dataset=dict(pipeline=[dict(type="SplicePhases"), dict(type="PackSequence")])
)
# Heads this small are no quicker in bf16.
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.5))
param_scheduler = dict(type="WarmupCosineLR", by_epoch=False, warmup_share=0.05)
default_hooks = dict(checkpoint=dict(save_best="phase/accuracy"))

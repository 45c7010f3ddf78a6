# The recipe for a few videos of your own, on any track: give data.root and data.track.
# docs/surgfutr.md gives the reason for each setting.
_base_ = [
    "../_base_/datasets/cholect50_state_change.py",
    "../_base_/schedules/adamw_40e.py",
    "../_base_/runtime.py",
]

data = dict(
    name="custom",
    track="phase",
    clip_sampler=dict(train_stride=1, train_repeats=4),
    # Neighbouring clips then share their frames, which the frozen ViT encodes only once.
    one_frame_a_second=True,
    num_frames=4,
)
model = dict(
    type="StateChangeRecognizer",
    backbone=dict(
        type="SalientImageViT",
        model_name="vit_small_patch14_dinov2.lvd142m",
        pretrained=True,
        frozen=True,
        adapter_channels=128,
    ),
    cls_head=dict(
        type="StateChangeHead",
        embed_dims=128,
        balance_states=False,
        readout=dict(type="PooledSteps", pooling="max"),
    ),
    data_preprocessor=dict(type="ActionDataPreprocessor", format_shape="NCTHW"),
)

train_dataloader = dict(
    dataset=dict(pipeline=[dict(type="LoadClipFrames"), dict(type="PackClips")])
)
train_cfg = dict(max_epochs=1)
optim_wrapper = dict(
    optimizer=dict(lr=5e-4),
    paramwise_cfg=dict(
        custom_keys={
            "backbone.adapter": dict(lr_mult=6),
            # For model.backbone.frozen=False.
            "backbone.model": dict(lr_mult=0.02),
        }
    ),
)

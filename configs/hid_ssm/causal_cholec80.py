# Stage 2: HID-SSM on the encoder's features, seeing only the past.
_base_ = [
    "../_base_/datasets/phase_features.py",
    "../_base_/models/swin_tiny.py",
    "../_base_/schedules/adam_20e.py",
    "../_base_/runtime.py",
]

model = dict(
    # The backbone's `pretrained` goes to the stage, whose result takes its place.
    from_stage=True,
    cls_head=dict(
        causal=True, proposal_layers=3, local_layers=1, global_layers=4, alpha=0.7, exact_hold=True
    ),
)
default_hooks = dict(checkpoint=dict(save_best="phase/accuracy"))

stages = dict(
    encoder=dict(
        config="{{fileDirname}}/encoder_cholec80.py",
        hand_down=["data", "model.backbone", "model.data_preprocessor", "randomness"],
        # The encoder's other settings, such as options.train_cfg.max_epochs.
        options=dict(),
        # A path here replaces the stage, and so do features of your own and weights to start from.
        checkpoint=None,
        replaced_by=["data.features", "load_from"],
    )
)

_base_ = "s_custom.py"

model = dict(
    type="SurgFUTRStudent",
    neck=dict(type="ActDynNeck"),
    start_from_teacher=True,
    transition_entropy=0.3,
    predictor=dict(type="GRUFeaturePredictor", hidden_channels=256),
    # The student has one state. This is for the teacher, which is handed these settings.
    cls_head=dict(readout=dict(average=False)),
)
# These two are logits, and have further to go than a layer's weights.
optim_wrapper = dict(
    paramwise_cfg=dict(
        custom_keys={"neck.slot_bias": dict(lr_mult=30), "neck.similarity_weight": dict(lr_mult=30)}
    )
)

stages = dict(
    teacher=dict(
        config="{{fileDirname}}/teacher_custom.py",
        hand_down=[
            "data",
            "train_dataloader.dataset",
            "val_dataloader.dataset",
            "test_dataloader.dataset",
            "model.backbone",
            "model.data_preprocessor",
            "model.neck.num_clusters",
            "model.neck.rounds",
            "model.neck.sharpness",
            "model.neck.strength",
            "model.cls_head",
            "randomness",
        ],
        # The teacher's other settings, such as options.train_cfg.max_epochs.
        options=dict(),
        # A path here replaces the stage.
        checkpoint=None,
    )
)

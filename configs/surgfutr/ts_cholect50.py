_base_ = "s_cholect50.py"

model = dict(
    type="SurgFUTRStudent",
    neck=dict(type="ActDynNeck", num_layers=1, alpha=1.0),
    predictor=dict(type="GRUFeaturePredictor", hidden_channels=1024),
    top_k=3,
    distill_temperature=0.3,
    loss_weights=dict(
        state_change=1.0,
        transition=1.0,
        centroids=0.5,
        features=0.7,
        distill_embedding=1.0,
        distill_logits=1.0,
    ),
    learn_loss_weights=False,
)

stages = dict(
    teacher=dict(
        config="{{fileDirname}}/teacher_cholect50.py",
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

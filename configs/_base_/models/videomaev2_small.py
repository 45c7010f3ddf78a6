model = dict(
    type="StateChangeRecognizer",
    backbone=dict(
        type="SalientVideoViT",
        embed_dims=384,
        depth=12,
        num_heads=6,
        patch_size=16,
        drop_path_rate=0.1,
        pretrained=(
            "https://download.openmmlab.com/mmaction/v1.0/recognition/videomaev2/"
            "vit-small-p16_videomaev2-vit-g-dist-k710-pre_16x4x1_kinetics-400/"
            "vit-small-p16_videomaev2-vit-g-dist-k710-pre_16x4x1_kinetics-400_20230510-25c748fd.pth"
        ),
    ),
    # The dataset gives the number of classes, and the backbone the mean and std.
    cls_head=dict(type="StateChangeHead", embed_dims=128, readout=dict(type="PooledSteps")),
    data_preprocessor=dict(type="ActionDataPreprocessor", format_shape="NCTHW"),
)

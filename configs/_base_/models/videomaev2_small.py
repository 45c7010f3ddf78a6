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
    cls_head=dict(
        type="StateChangeHead", num_classes=10, embed_dims=128, readout=dict(type="PooledSteps")
    ),
    data_preprocessor=dict(
        type="ActionDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        format_shape="NCTHW",
    ),
)

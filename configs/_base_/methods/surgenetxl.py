_base_ = "timm.py"

title = "SurgeNetXL (CAFormer-S18)"
model = dict(
    backbone=dict(
        model_name="caformer_s18",
        plain_relu=True,
        pretrained=(
            "https://huggingface.co/TimJaspersTue/SurgeNetModels/resolve/main/"
            "SurgeNetXL_checkpoint_epoch0050_teacher.pth"
        ),
    )
)
saw_unlabelled = "unknown"

_base_ = "timm.py"

title = "MoCo v2 (ResNet-50, Cholec80)"
model = dict(
    backbone=dict(
        model_name="resnet50",
        pretrained=(
            "https://s3.unistra.fr/camma_public/github/selfsupsurg/models/"
            "model_final_checkpoint_moco_v2_surg.torch"
        ),
    )
)
saw_unlabelled = dict(cholec80=list(range(1, 41)))

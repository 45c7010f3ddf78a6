_base_ = "timm.py"

title = "DINO (ResNet-50, Cholec80)"
model = dict(
    backbone=dict(
        model_name="resnet50",
        pretrained=(
            "https://s3.unistra.fr/camma_public/github/selfsupsurg/models/"
            "model_final_checkpoint_dino_surg.torch"
        ),
    )
)
saw_unlabelled = dict(cholec80=list(range(1, 41)))

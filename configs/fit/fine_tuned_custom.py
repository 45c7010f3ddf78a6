# The same heads, on an encoder that is first fine-tuned on the training videos.
_base_ = "frozen_custom.py"

model = dict(from_stage=True)
stages = dict(
    encoder=dict(
        config="{{fileDirname}}/../hid_ssm/finetune_custom.py",
        hand_down=["data", "model.backbone", "model.data_preprocessor", "randomness"],
        options=dict(),
    )
)

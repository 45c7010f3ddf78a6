# What the methods with a pretraining stage share.
_base_ = "videomae_kinetics.py"

model = dict(from_stage=True)
stages = dict(
    pretraining=dict(
        hand_down=[
            "data.size",
            "data.num_frames",
            "model.backbone",
            "model.data_preprocessor",
            "randomness",
        ],
        options=dict(),
        checkpoint=None,
        replaced_by=["load_from"],
    )
)

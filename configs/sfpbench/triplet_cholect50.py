# SFP-IV: which action on a cystic structure starts in 1, 3 or 5 seconds.
_base_ = "../_base_/sfpbench.py"

data = dict(
    track="triplet",
    clip_sampler=dict(
        type="OnsetSampler",
        classes=[
            "hook,dissect,cystic_duct",
            "hook,dissect,cystic_plate",
            "hook,dissect,cystic_artery",
            "clipper,clip,cystic_duct",
            "clipper,clip,cystic_artery",
            "scissors,cut,cystic_duct",
            "scissors,cut,cystic_artery",
        ],
        steady=3,
        published="triplets",
    ),
)
val_evaluator = dict(type="AnticipationMetric")
test_evaluator = dict(type="AnticipationMetric")
default_hooks = dict(checkpoint=dict(save_best="anticipation/mAP"))
optim_wrapper = dict(optimizer=dict(lr=2e-4))

_base_ = "_pretrained.py"

title = "VideoMAEv2 (Phase)"
stages = dict(
    pretraining=dict(
        config="{{fileDirname}}/../../sfpbench/clip_phase_cholect50.py", dataset="cholect50"
    )
)

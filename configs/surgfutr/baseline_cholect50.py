# The plain baseline: VideoMAEv2 with the state decoder.
_base_ = [
    "../_base_/datasets/cholect50_state_change.py",
    "../_base_/models/videomaev2_small.py",
    "../_base_/schedules/adamw_40e.py",
    "../_base_/runtime.py",
]

_base_ = "../models/videomaev2_small.py"

title = "VideoMAEv2 (Kinetics)"
# The task fills in the rest of the head.
model = dict(type="ClipForecaster", cls_head=dict(_delete_=True, readout=dict(type="PooledSteps")))

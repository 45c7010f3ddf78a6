_base_ = "s_custom.py"

# Its two clips stand side by side, so that it can tell an onset from a discontinuity.
model = dict(type="SurgFUTRTeacher", cls_head=dict(readout=dict(average=False)))

# SFP-III: the minutes until each step.
_base_ = "phase_transition_multibypass140_bern.py"

data = dict(track="step")

# SFP-III: the minutes until each step.
_base_ = "phase_transition_custom.py"

data = dict(track="step")

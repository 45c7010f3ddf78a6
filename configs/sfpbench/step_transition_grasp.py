# SFP-III: the minutes until each step.
_base_ = "phase_transition_grasp.py"

data = dict(track="step")

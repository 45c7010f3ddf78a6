# SFP-III: the minutes until each step.
_base_ = "phase_transition_multibypass140_strasbourg.py"

data = dict(track="step")

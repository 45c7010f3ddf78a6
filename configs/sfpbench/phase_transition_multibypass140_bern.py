_base_ = "phase_transition_multibypass140_strasbourg.py"

data = dict(split=dict(name="bern_fold0"))

_base_ = "rsd_multibypass140_strasbourg.py"

data = dict(split=dict(name="bern_fold0"))

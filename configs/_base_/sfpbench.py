# What all of SFPBench's tasks share. A task's config adds its data and its metric.
_base_ = ["datasets/clips.py", "schedules/adamw_40e.py", "runtime.py"]

data = dict(protocol="standard")
optim_wrapper = dict(optimizer=dict(lr=3e-4))

# The model comes from the method: a name in _base_/methods/, or a config file of your own.
method = method_by_default = "surgfutr_ts"
methods_dir = "{{fileDirname}}/methods"
# The dataset of SurgFUTR's state-change pretraining.
pretrain_on = "cholect50"

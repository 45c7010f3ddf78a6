_base_ = "s_cholect50.py"

model = dict(type="SurgFUTRTeacher")
train_dataloader = dict(global_batch_size=32)
auto_scale_lr = dict(base_batch_size=32)

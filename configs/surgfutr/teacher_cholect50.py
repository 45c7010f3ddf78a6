_base_ = "s_cholect50.py"

model = dict(type="SurgFUTRTeacher")
train_dataloader = dict(batch_size=16)
auto_scale_lr = dict(base_batch_size=32)

# Tool presence with HID-SSM's two stages, both of which learn from the tools.
_base_ = "../hid_ssm/causal_cholec80.py"

data = dict(task="tool_presence", track="tool")
# The local layers and the progress head need one phase for each second.
model = dict(cls_head=dict(local_layers=0, global_layers=2, alpha=1.0))
test_dataloader = dict(dataset=dict(with_val=False))
val_evaluator = dict(type="TaskMetric")
test_evaluator = dict(type="TaskMetric")
default_hooks = dict(checkpoint=dict(save_best="tool_presence/mAP"))

stages = dict(
    encoder=dict(
        hand_down=[
            *_base_.stages.encoder.hand_down,
            "val_evaluator",
            "test_evaluator",
            "default_hooks.checkpoint.save_best",
        ]
    )
)

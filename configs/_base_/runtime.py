custom_imports = dict(imports=["mmsurg"])
default_scope = "mmaction"
runner_type = "SurgRunner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20),
    checkpoint=dict(type="SafeCheckpointHook", save_best="state_change/mAP", max_keep_ckpts=1),
    visualization=dict(type="ClusterHook", enable=False),
)
# NCCL is for GPUs; CPUs use gloo. Waits for a cache or a stage do not count toward the timeout.
env_cfg = dict(dist_cfg=dict(backend="nccl", timeout=4 * 3600))
log_processor = dict(window_size=20)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
stages_dir = "work_dirs/stages"

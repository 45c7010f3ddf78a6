"""mmengine's Slurm launcher gives every job port 29500, and sets a CUDA device even on a CPU."""

import os
import subprocess
import zlib

# Below the ports that Linux hands out by itself.
_FIRST_PORT, _PORTS = 10_000, 20_000


def set_rank_variables(port: int | None = None) -> None:
    """Give each of `srun`'s tasks what torchrun would. A port or address that is set stays."""
    env = os.environ
    step = f"{env.get('SLURM_JOB_ID')}.{env.get('SLURM_STEP_ID')}"
    own = env.get("MASTER_PORT") or _FIRST_PORT + zlib.crc32(step.encode()) % _PORTS
    env["MASTER_PORT"] = str(port or own)
    env["RANK"], env["WORLD_SIZE"] = env["SLURM_PROCID"], env["SLURM_NTASKS"]
    env["LOCAL_RANK"] = env.get("SLURM_LOCALID", "0")
    if "MASTER_ADDR" not in env:
        nodes = env.get("SLURM_STEP_NODELIST") or env["SLURM_NODELIST"]
        if "[" in nodes:
            nodes = subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True)
        env["MASTER_ADDR"] = nodes.replace(",", " ").split()[0]

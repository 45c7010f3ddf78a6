"""Choosing this process's GPU, and refusing to train on the CPU beside one that does not work."""

import os
import shutil
import subprocess

import torch
from mmengine.device import get_device

from mmsurg.errors import UserError

# What torch.cuda.init says on a machine without a GPU.
_NO_GPU = ("no NVIDIA driver", "GPUs are available")
# Values of CUDA_VISIBLE_DEVICES that ask for the CPU. Slurm sets the last.
_ALL_HIDDEN = ("", "-1", "NoDevFiles")


def select_gpu(launcher: str) -> None:
    """Make the GPU of LOCAL_RANK the current device."""
    count, local_rank = torch.cuda.device_count(), int(os.environ["LOCAL_RANK"])
    if launcher == "slurm" and count == 1:
        # With --gpus-per-task, each task sees only its own GPU, as number 0.
        os.environ["LOCAL_RANK"], local_rank = "0", 0
    processes = max(local_rank + 1, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if processes > count:
        raise UserError(
            f"Each process needs a GPU, but this machine runs {processes} and shows {count}. "
            f"Start at most {count} here, or set CUDA_VISIBLE_DEVICES= to run them on the CPU."
        )
    torch.cuda.set_device(local_rank)


def require_usable_gpu() -> None:
    """Raise if the machine has an NVIDIA GPU that this build of torch cannot use."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _ALL_HIDDEN or not (fault := _gpu_fault()):
        return
    raise UserError(
        f"torch {torch.__version__} cannot use this machine's NVIDIA GPU: {fault}. Install a "
        "torch whose CUDA version is at most the one that nvidia-smi shows, for example:\n"
        "  pip install --force-reinstall torch torchvision "
        "--index-url https://download.pytorch.org/whl/cu126\n"
        "To run on the CPU instead, set CUDA_VISIBLE_DEVICES= (empty)."
    )


def _gpu_fault() -> str | None:
    if not torch.backends.cuda.is_built():
        return "it is built without CUDA" if get_device() == "cpu" and _lists_a_gpu() else None
    try:
        # A kernel is run, since a build may lack the code for an old GPU.
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        if "out of memory" in str(error):
            raise
        if not any(words in str(error) for words in _NO_GPU):
            return str(error).splitlines()[0].split(". ")[0]
    return None


def _lists_a_gpu() -> bool:
    if not (program := shutil.which("nvidia-smi")):
        return False
    return subprocess.run([program, "-L"], capture_output=True).stdout.startswith(b"GPU")

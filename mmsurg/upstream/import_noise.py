"""Two of OpenMMLab's warnings greet every run, and call for no action."""

import warnings


def apply() -> None:
    warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
    # mmengine's default is fork, and Python's is forkserver.
    warnings.filterwarnings("ignore", "Multi-processing start method `fork` .* `forkserver`")

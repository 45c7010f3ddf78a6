"""Two of OpenMMLab's warnings greet every run, and call for no action."""

import warnings


def apply() -> None:
    warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
    # mmengine sets fork, after Python's forkserver or its own launcher's spawn.
    warnings.filterwarnings("ignore", "Multi-processing start method `fork` is different")

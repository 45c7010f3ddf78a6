"""Two warnings greet every command, about features that mmsurg does not use."""

import warnings


def apply() -> None:
    warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)

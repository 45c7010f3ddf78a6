"""Repairs to mmaction2 and mmengine, one module a fault. No installed file is edited.

Importing this package applies those that must come before `mmaction.models`, and registers the
repaired parts. The runner uses the rest.
"""

from mmsurg.upstream import (
    desktop_opencv,
    import_noise,
    logger_gpu_number,
    missing_drn,
    missing_find_loader,
    old_transformers_api,
)

desktop_opencv.require_working_opencv()
import_noise.apply()
logger_gpu_number.apply()
missing_drn.apply()
missing_find_loader.apply()
old_transformers_api.apply()

from mmsurg.upstream import (  # noqa: E402
    checkpoint_allow_list,
    cpu_distributed,
    mixed_precision,
    random_state,
    weight_decay,
)

checkpoint_allow_list.apply()

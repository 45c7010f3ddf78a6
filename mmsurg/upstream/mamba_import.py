"""mamba-ssm cannot be imported without its CUDA extension, though its Triton scan needs none."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

_SCAN_MODULE = "mamba_ssm.ops.triton.ssd_combined"


@cache
def triton_scan() -> Any:
    """mamba-ssm's chunked scan, or None without mamba-ssm 2.3 or later."""
    spec = find_spec("mamba_ssm")
    if spec is None:
        return None
    is_imported = "mamba_ssm" in sys.modules
    # The package without its __init__, and only for now: a user's own import still runs that.
    sys.modules.setdefault("mamba_ssm", module_from_spec(spec))
    try:
        # New in 2.3. Through it the kernels follow torch's deterministic mode.
        import_module("mamba_ssm.utils.determinism")
        return import_module(_SCAN_MODULE).mamba_chunk_scan_combined
    except ImportError:
        return None
    finally:
        if not is_imported:
            del sys.modules["mamba_ssm"]

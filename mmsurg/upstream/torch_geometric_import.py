"""torch-geometric 2.8 uses `torch.jit.script`, which torch 2.16 has removed, and a private function
of `typing`, which Python 3.15 has changed.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any, get_type_hints
from unittest import mock

import torch


@cache
def import_gatv2() -> type[torch.nn.Module]:
    """`GATv2Conv`. The import is slow, so only a model that has a graph asks for it."""
    # Only two classes for pooling are scripted, and they work as plain ones.
    with mock.patch.object(torch.jit, "script", lambda given: given, create=True):
        from torch_geometric import inspector
        from torch_geometric.nn import GATv2Conv

    inspector.eval_type = _evaluate_annotation
    return GATv2Conv


def _evaluate_annotation(value: Any, _globals: dict[str, Any]) -> Any:
    return get_type_hints(SimpleNamespace(__annotations__={"value": value}), _globals)["value"]

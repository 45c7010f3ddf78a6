"""torch-geometric 2.8 calls `torch.jit.script` as it is imported, and torch 2.16 has removed it."""

from contextlib import AbstractContextManager
from unittest import mock

import torch


def without_torchscript() -> AbstractContextManager[object]:
    """Inside, `torch.jit.script` returns its argument. Two pooling results stay plain classes."""
    return mock.patch.object(torch.jit, "script", lambda given: given, create=True)

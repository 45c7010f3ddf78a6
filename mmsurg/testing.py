"""Checks that you can run on a part of your own."""

import copy

import torch
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.interfaces import Outputs, TemporalHead, named_outputs

# Longer than the usual windows, with cuts both at and between the usual chunks' ends.
_LENGTH, _CUTS = 600, (1, 37, 64, 333)


@torch.no_grad()
def check_temporal_head(head: TemporalHead, *, for_export: bool = False) -> None:
    """Raise a `UserError` unless the head keeps the promises of `TemporalHead`.

    Its logits must have the right shape. If it claims to be causal, no output may depend on later
    seconds, in training or in evaluation. If it has `step`, that must give what `forward` does
    for 600 seconds.
    The head and the random state are left as they are.

    Args:
        head: The head to check. It need not be trained.
        for_export: Also require what ONNX does: a state that starts as zeros and keeps its shapes.
    """
    if not isinstance(head, TemporalHead):
        raise UserError(f"{type(head).__name__} must be a subclass of mmsurg.models.TemporalHead.")
    with torch.random.fork_rng(devices=[]):
        try:
            _check(copy.deepcopy(head).cpu().eval(), for_export, seed=0)
        except UserError:
            # Rounding can tip a near tie, such as HID-SSM's choice of segments, but not twice.
            _check(copy.deepcopy(head).cpu().eval(), for_export, seed=1)


def check_unless_shipped(model: nn.Module, *, for_export: bool = False) -> None:
    """Check the temporal heads in a model, but for mmsurg's own, which its tests check."""
    for module in model.modules():
        if isinstance(module, TemporalHead) and not type(module).__module__.startswith("mmsurg."):
            check_temporal_head(module, for_export=for_export)


def _check(head: TemporalHead, for_export: bool, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if for_export and any(tensor.any() for tensor in head.initial_state()):
        raise _failure(head, "has a first state that is not all zeros, as ONNX needs it to be")
    for parameter in head.parameters():
        # A layer that starts at or near zero would hide all that comes before it.
        if parameter.abs().max() < 0.01:
            parameter.normal_(std=0.1)
    features, seconds = torch.randn(1, _LENGTH, head.in_channels), torch.arange(_LENGTH)[None]
    whole = named_outputs(head(features, seconds))
    shape, expected = whole["logits"].shape, (1, _LENGTH, head.num_classes)
    if shape != expected:
        raise _failure(head, f"gives logits of shape {list(shape)}, not {list(expected)}")
    if head.causal:
        _check_causal(head, features, seconds, whole)
    if head.causal and type(head).step is not TemporalHead.step:
        _check_stream(head, features, seconds, whole, for_export)


def _check_causal(head: TemporalHead, features: Tensor, seconds: Tensor, whole: Outputs) -> None:
    fault = "claims to be causal, but {} its output at second {} depends on what comes later"
    for cut in _CUTS:
        if not _agree(named_outputs(head(features[:, :cut], seconds[:, :cut])), whole, 0, cut):
            raise _failure(head, fault.format("in evaluation", cut - 1))
    # Batch norm mixes seconds in training only. Equal lengths and seeds give equal dropout.
    changed, outputs = torch.cat([features[:, :64], 3 - 2 * features[:, 64:]], 1), []
    for inputs in (features, changed):
        torch.default_generator.manual_seed(0)
        outputs.append(named_outputs(copy.deepcopy(head).train()(inputs, seconds)))
    if not _agree({name: value[:, :64] for name, value in outputs[0].items()}, outputs[1], 0, 64):
        raise _failure(head, fault.format("in training", 63))


def _check_stream(
    head: TemporalHead, features: Tensor, seconds: Tensor, whole: Outputs, fixed_shapes: bool
) -> None:
    state, expected = head.initial_state(), head.predict(whole)
    shapes = [tensor.shape for tensor in state]
    for t in range(_LENGTH):
        outputs, state = head.step(features[:, t : t + 1], seconds[:, t : t + 1], state)
        if not _agree(head.predict(named_outputs(outputs)), expected, t, t + 1):
            raise _failure(head, f"gives another output from step than from forward at second {t}")
        if fixed_shapes and [tensor.shape for tensor in state] != shapes:
            raise _failure(head, "has a state that changes its shape, which ONNX cannot follow")


def _agree(part: Outputs, whole: Outputs, start: int, stop: int) -> bool:
    pairs = ((value.float(), whole[name][:, start:stop].float()) for name, value in part.items())
    return all(
        a.shape == b.shape and bool((a - b).abs().max() <= 1e-4 * (1 + b.abs().max()))
        for a, b in pairs
    )


def _failure(head: TemporalHead, fault: str) -> UserError:
    return UserError(f"{type(head).__name__} {fault}. Correct the head; see docs/extending.md.")

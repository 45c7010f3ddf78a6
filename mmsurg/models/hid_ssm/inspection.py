"""What happens inside an `HIDSSMHead` on one video: sections 4.5 and 5.3.2 of its paper."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsurg.models.hid_ssm.block import SSMBlock
from mmsurg.models.hid_ssm.head import HIDSSMHead

# The matrix of a longer video is reduced to this many rows and columns.
MOST_CELLS = 800
_WEIGHTS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Inspection:
    """The mixer is the last global layer's, as the mean over heads of each weight's size.

    `matrix` has evenly spaced rows, each scaled to run from 0 to 1. A cell is the largest of the
    columns that it covers. `rows` holds whole, unscaled rows by step.
    """

    prediction: np.ndarray
    matrix: np.ndarray
    rows: dict[int, np.ndarray]
    timescales: dict[str, np.ndarray]


@torch.no_grad()
def inspect_head(
    head: HIDSSMHead, features: Tensor, rows: Sequence[int] = (), seconds: np.ndarray | None = None
) -> Inspection:
    """`features` is [T, channels]. Without `rows`, those at 1/3 and 2/3 of the video are taken."""
    names = {block: f"LA-SSM {number}" for number, block in enumerate(head.local_blocks, 1)}
    names |= {block: f"GR-SSM {number}" for number, block in enumerate(head.global_blocks, 1)}
    inputs: dict[SSMBlock, Tensor] = {}
    hooks = [
        block.register_forward_pre_hook(lambda block, given: inputs.update({block: given[0]}))
        for block in names
    ]
    try:
        times = None if seconds is None else torch.as_tensor(seconds, device=features.device)[None]
        outputs = head(features[None], times)
    finally:
        for hook in hooks:
            hook.remove()

    timescales = {}
    for block, u in inputs.items():
        dt = block.timescales(u)[0].mean(-1)
        is_local = names[block].startswith("LA")
        timescales[names[block]] = _standardise(dt, outputs["segments"][0]) if is_local else dt

    last, steps = list(inputs)[-1], len(features)
    _, rows_of = last.mixer(inputs[last])

    def sizes(chosen: Tensor) -> Tensor:
        return rows_of(chosen.to(features.device))[0].abs().mean(0)

    cells, pieces = min(steps, MOST_CELLS), []
    drawn = torch.linspace(0, steps - 1, cells).round().long()
    for chosen in drawn.split(max(_WEIGHTS_AT_ONCE // (steps * last.heads), 1)):
        weights = sizes(chosen)
        low, high = weights.aminmax(dim=1, keepdim=True)
        pieces.append(F.adaptive_max_pool1d((weights - low) / (high - low).clamp(min=1e-30), cells))
    wanted = list(rows) or [steps // 3, 2 * steps // 3]
    return Inspection(
        prediction=outputs["logits"][0].argmax(-1).cpu().numpy(),
        matrix=torch.cat(pieces).cpu().numpy(),
        rows=dict(zip(wanted, sizes(torch.tensor(wanted)).cpu().numpy(), strict=True)),
        timescales={name: values.cpu().numpy() for name, values in timescales.items()},
    )


def _standardise(values: Tensor, segments: Tensor) -> Tensor:
    """Z-scores within each segment."""
    pieces = values.split(segments.bincount().tolist())
    return torch.cat([(p - p.mean()) / p.std(correction=0).clamp(min=1e-12) for p in pieces])

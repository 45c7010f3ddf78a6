"""The settings that give SurgFUTR's parts the state as its authors build it."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmaction.registry import MODELS

from mmsurg.models.surgfutr.actdyn import ActDynNeck
from mmsurg.models.surgfutr.graph_attention import PUBLISHED_GRAPH
from mmsurg.models.surgfutr.readouts import StateGraph
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck

_SETTINGS: dict[type, dict[str, float]] = {
    SinkhornStateNeck: {"strength": 1.0},
    ActDynNeck: PUBLISHED_GRAPH,
    StateGraph: PUBLISHED_GRAPH,
}


def use_published_state(model: Mapping[str, Any]) -> None:
    """Write the authors' values into a model's settings, wherever it gives none of its own."""
    for part, published in _parts(model):
        for name, value in published.items():
            part.setdefault(name, value)


def has_state(model: Mapping[str, Any]) -> bool:
    """Whether a model's settings name a part that clusters tokens or links centroids."""
    return any(_parts(model))


def has_published_state(model: Mapping[str, Any]) -> bool:
    """Whether a model's settings ask for the authors' clustering."""
    return any(part.get("strength") is not None for part, _ in _parts(model))


def _parts(settings: Any) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    if not isinstance(settings, dict):
        return
    # Not `MODELS.get`, which would import any name that a checkpoint gives.
    kind = settings.get("type")
    kind = MODELS.module_dict.get(kind.rpartition(".")[2]) if isinstance(kind, str) else kind
    for base, published in _SETTINGS.items():
        if isinstance(kind, type) and issubclass(kind, base):
            yield settings, published
    for value in list(settings.values()):
        yield from _parts(value)

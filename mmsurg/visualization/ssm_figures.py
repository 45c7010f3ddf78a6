"""HID-SSM's mixer and timescales, under ribbons of the phases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mmsurg.models.hid_ssm.inspection import Inspection
from mmsurg.reporting.colours import class_colours

_WIDTH, _RIBBON_HEIGHT = 10, 0.3


@dataclass(frozen=True)
class Ribbons:
    """`prediction` is for the model's steps, which are at `seconds`. `truth` is for each second."""

    classes: Sequence[str]
    seconds: np.ndarray
    prediction: np.ndarray
    truth: np.ndarray | None

    @property
    def length(self) -> int:
        return int(self.seconds[-1]) + 1

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values by step as values by second, with NaN where there is no frame."""
        by_second = np.full(self.length, np.nan)
        by_second[self.seconds] = values
        return by_second


def draw_mixer(inner: Inspection, ribbons: Ribbons) -> Figure:
    figure, (axes,) = _under_ribbons(ribbons, [8], "Matrix mixer of the last GR-SSM layer")
    cells = len(inner.matrix)
    edges = np.r_[ribbons.seconds[np.arange(cells) * len(ribbons.seconds) // cells], ribbons.length]
    # The present step outweighs the rest, so the colours favour small weights.
    mesh = axes.pcolormesh(edges, edges, inner.matrix, norm=PowerNorm(0.4, 0, 1), rasterized=True)
    axes.set(ylim=(ribbons.length, 0), ylabel="Second that is predicted")
    figure.colorbar(mesh, ax=axes, label="Weight, scaled within its row", shrink=0.5)
    return figure


def draw_weights(inner: Inspection, ribbons: Ribbons) -> Figure:
    title = "Weight of each second in the last GR-SSM layer's output"
    figure, panels = _under_ribbons(ribbons, [1.8] * len(inner.rows), title)
    for axes, (step, weights) in zip(panels, inner.rows.items(), strict=True):
        axes.plot(ribbons.spread(weights), color="#0072b2", linewidth=0.8)
        axes.axvline(ribbons.seconds[step], color="black", linestyle=":", linewidth=0.8)
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(weights.max() + 1e-20) - 3))
        axes.set(ylim=(0, None), ylabel=f"At {ribbons.seconds[step]} s")
    return figure


def draw_timescales(inner: Inspection, ribbons: Ribbons) -> Figure:
    lines = inner.timescales | {"Mean": np.mean(list(inner.timescales.values()), axis=0)}
    title = "Timescale of each layer (mean over heads; LA-SSM as z-scores within each segment)"
    figure, panels = _under_ribbons(ribbons, [1.1] * len(lines), title)
    for axes, (name, values) in zip(panels, lines.items(), strict=True):
        axes.plot(ribbons.spread(values), color="#0072b2", linewidth=0.8)
        axes.set_ylabel(name)
    return figure


def _under_ribbons(ribbons: Ribbons, heights: list[float], title: str) -> tuple[Figure, Any]:
    """A figure with the ribbons and their legend, and an empty panel for each height."""
    strips = {"Truth": ribbons.truth, "Predicted": ribbons.spread(ribbons.prediction)}
    shown = {name: ids for name, ids in strips.items() if ids is not None}
    ratios = [_RIBBON_HEIGHT] * len(shown) + heights
    legend_height = 0.22 * (len(ribbons.classes) / 3 + 1)
    figure = Figure((_WIDTH, sum(ratios) + 1 + legend_height), layout="constrained")
    panels = figure.subplots(len(ratios), sharex=True, height_ratios=ratios)
    colours = class_colours(len(ribbons.classes))
    for axes, (name, ids) in zip(panels, shown.items(), strict=False):
        axes.imshow(
            np.where(ids >= 0, ids, np.nan)[None],
            cmap=ListedColormap(colours),
            vmin=-0.5,
            vmax=len(colours) - 0.5,
            extent=(0, len(ids), 0, 1),
            aspect="auto",
            interpolation="nearest",
        )
        axes.set_yticks([0.5], [name])
    panels[-1].set(xlim=(0, ribbons.length), xlabel="Seconds")
    figure.suptitle(title)
    handles = [Patch(color=colour) for colour in colours]
    legend = figure.legend(handles, ribbons.classes, loc="outside lower center", ncols=3)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure, panels[len(shown) :]

"""Colours for classes, which colour-blind readers can tell apart."""

import numpy as np
from matplotlib.colors import to_hex, to_rgb

# Okabe and Ito's palette, with wine and indigo from Paul Tol's.
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#f0e442", "#332288", "#882255", "#777777"),
)
_SHADES = ((0.0, 0.0), (0.5, 1.0), (0.4, 0.0), (0.75, 1.0), (0.65, 0.0))


def class_colours(count: int) -> list[str]:
    """Past the palette's end, its colours come again lighter and darker."""
    colours = []
    for index in range(count):
        share, grey = _SHADES[index // len(_PALETTE) % len(_SHADES)]
        rgb = (1 - share) * np.array(to_rgb(_PALETTE[index % len(_PALETTE)])) + share * grey
        colours.append(to_hex(tuple(rgb)))
    return colours

"""A table as grouped bars: SurgFUTR's Figures 6 and 7."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from mmsurg.reporting.colours import class_colours
from mmsurg.reporting.tables import Table


@rc_context({"text.parse_math": False})
def save_bars(table: Table, path: Path) -> None:
    """One group for each row, with a bar for each column."""
    count, places = len(table.columns), np.arange(len(table.rows))
    figure = Figure((9, 2 + 0.09 * len(places) * (count + 2)), layout="constrained")
    axes = figure.subplots()
    for index, (column, colour) in enumerate(zip(table.columns, class_colours(count), strict=True)):
        means = np.array([row[column].mean for row in table.rows.values()], float)
        offset = 0.8 * ((index + 0.5) / count - 0.5)
        axes.barh(places + offset, means, 0.8 / count, color=colour, label=column)
    axes.set_yticks(places, list(table.rows))
    axes.set(xlim=(0, 100), ylim=(len(places) - 0.5, -0.5), xlabel="AP, %")
    figure.suptitle(table.title, fontsize="medium", wrap=True)
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=150)

"""A table of scores, as plain text, Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from tabulate import tabulate

from mmsurg.files import as_cell_text

_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "[": "{[}", "]": "{]}"}
_LATEX |= {"±": r"$\pm$", "†": r"$\dagger$", "‡": r"$\ddagger$"}


def text_table(rows: Sequence[Sequence[object]], head: Sequence[str], style: str = "plain") -> str:
    """The first column is aligned left, and the others right."""
    sides = ["left", *["right"] * (len(head) - 1)] if rows else None
    return tabulate(rows, head, style, disable_numparse=True, colalign=sides)


@dataclass(frozen=True)
class Cell:
    """`std` is over seeds, `low` to `high` a 95% interval, and `paper` the published figure."""

    mean: float | None = None
    std: float | None = None
    low: float | None = None
    high: float | None = None
    paper: float | None = None

    def text(self, digits: int) -> str:
        parts = ["-" if self.mean is None else f"{self.mean:.{digits}f}"]
        if self.std is not None:
            parts.append(f"± {self.std:.{digits}f}")
        if self.low is not None:
            parts.append(f"[{self.low:.{digits}f}, {self.high:.{digits}f}]")
        if self.paper is not None:
            parts.append(f"(paper {self.paper:g})")
        return " ".join(parts)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Mapping[str, Mapping[str, Cell]]
    notes: Sequence[str] = field(default_factory=list)

    @classmethod
    def of_scores(
        cls, title: str, columns: Sequence[str], rows: Mapping[str, Mapping[str, float]]
    ) -> Table:
        cells = {name: {c: Cell(row.get(c)) for c in columns} for name, row in rows.items()}
        return cls(title, columns, cells)

    def grid(self) -> list[list[str]]:
        lines = [["", *self.columns]]
        for name, row in self.rows.items():
            cells = (row.get(c, Cell()).text(3 if "MAE" in c else 2) for c in self.columns)
            lines.append([name, *cells])
        return lines

    def text(self) -> str:
        head, *body = ([cell.replace("±", "+-") for cell in line] for line in self.grid())
        return "\n".join(filter(None, [self.title, text_table(body, head), *self.notes]))

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*|<>&]|\](?=\()|(?<!\w)_)", r"\\\1", " ".join(text.split()))

        head, *body = (list(map(escaped, line)) for line in self.grid())
        table = text_table(body, head, style="pipe")
        return "\n\n".join([f"## {escaped(self.title)}", table, *map(escaped, self.notes)]) + "\n"

    def csv(self) -> str:
        """One line for each cell."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(["table", "row", "score", *(part.name for part in fields(Cell))])
        for name, row in self.rows.items():
            for column in self.columns:
                labels = map(as_cell_text, (self.title, name, column))
                writer.writerow([*labels, *asdict(row.get(column, Cell())).values()])
        return text.getvalue()

    def latex(self) -> str:
        """It needs the booktabs package."""

        def escaped(text: str) -> str:
            return "".join(_LATEX.get(mark, mark) for mark in " ".join(text.split()))

        head, *body = (" & ".join(map(escaped, line)) + r" \\" for line in self.grid())
        caption = escaped(" ".join([f"{self.title}.", *self.notes]))
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}", r"\toprule", head]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"

    def plain(self) -> dict[str, Any]:
        return asdict(self)

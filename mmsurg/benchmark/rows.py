"""A table's rows. Those of earlier commands stay in it while their data and code are unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmsurg.benchmark.tables import Row
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.files import file_digest, read_json, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RowEntry:
    """A method's latest results on a task.

    Args:
        folder: Holds its seeds. It is relative to the benchmark's `results` folder.
        title: The row's label.
        saw: The videos that its weights saw without labels, or None if that is unknown.
        data: The digests of the data that it was trained and tested on.
        code: The digest of each of the user's own source files, by path.
    """

    folder: str
    title: str
    saw: list[str] | None
    data: list[str]
    code: dict[str, str]

    def file(self, out: Path) -> Path:
        return out / "rows" / f"{Path(self.folder).parent}.json"

    def read(self, out: Path, protocol: str) -> Row:
        files = sorted((out / "results" / self.folder).glob(f"seed*/{RESULTS_FILE}"))
        seeds = [Results.read(file).as_scored(protocol) for file in files]
        saw = None if self.saw is None else frozenset(self.saw)
        return Row(Path(self.folder).parent.name, self.title, seeds, saw)


def table_rows(
    entries: Sequence[RowEntry], out: Path, protocol: str
) -> tuple[list[Row], list[str]]:
    """Save a command's entries for one task. Returns all the table's rows, and notes on them."""
    for entry in entries:
        entry.file(out).parent.mkdir(parents=True, exist_ok=True)
        write_json(entry.file(out), {"format": FORMAT_VERSION, "row": vars(entry)})
    rows, notes = {entry.title: entry.read(out, protocol) for entry in entries}, []
    for file in sorted(
        {*entries[0].file(out).parent.glob("[!.]*.json")} - {e.file(out) for e in entries}
    ):
        earlier = RowEntry(**read_json(file)["row"])
        is_same_code = all(
            Path(f).is_file() and file_digest(Path(f)) == d for f, d in earlier.code.items()
        )
        if not is_same_code or all(earlier.data != entry.data for entry in entries):
            notes.append(f"{earlier.title} is left out, since it was run on other data or code.")
        elif (row := earlier.read(out, protocol)).seeds and rows.setdefault(row.title, row) is row:
            notes.append(f"{row.title} has the settings of an earlier command.")
    return list(rows.values()), notes

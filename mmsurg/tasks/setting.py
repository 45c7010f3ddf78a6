"""What a task is told of its dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mmsurg.errors import UserError

PROTOCOLS = ("standard", "published")


@dataclass(frozen=True)
class Setting:
    """`classes` has the names for each track."""

    track: str
    classes: Mapping[str, Sequence[str]]
    protocol: str = "standard"
    is_training: bool = False

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise UserError(f"data.protocol must be {' or '.join(PROTOCOLS)}, not {self.protocol}.")

    @property
    def names(self) -> list[str]:
        return list(self.classes[self.track])

    def is_published(self, rules: str | None, *tracks: str) -> bool:
        if self.protocol == "published" and (rules is None or not self.classes.keys() >= {*tracks}):
            raise UserError("The paper has no benchmark for this data. Use data.protocol=standard.")
        return self.protocol == "published"

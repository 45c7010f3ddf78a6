"""The files that a training run keeps in its folder."""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.files import file_digest, read_json, write_json, write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def best(self) -> Path:
        return self.path / "best.pth"

    @property
    def unfinished(self) -> Path:
        return self.path / "unfinished.pth"

    def epoch(self, number: int) -> Path:
        return self.path / f"epoch_{number}.pth"

    def epochs(self) -> list[int]:
        numbers = (file.stem.removeprefix("epoch_") for file in self.path.glob("epoch_*.pth"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def latest(self) -> Path | None:
        pointer = self.path / "last_checkpoint"
        # By name, so that the folder can be moved.
        return self.path / Path(pointer.read_text().strip()).name if pointer.is_file() else None

    def chosen(self) -> Path | None:
        """The best checkpoint or, for a run without validation, the last."""
        return self.best if self.best.is_file() else self.latest()

    def set_latest(self, checkpoint: Path) -> None:
        write_text(self.path / "last_checkpoint", str(checkpoint))

    def stage_paths(self) -> dict[str, Path]:
        file = self.path / "stages.json"
        stages = read_json(file)["stages"] if file.is_file() else {}
        return {name: (self.path / path).resolve() for name, path in stages.items()}

    def set_stage_paths(self, stages: dict[str, Path]) -> None:
        paths = {k: os.path.relpath(v.resolve(), self.path.resolve()) for k, v in stages.items()}
        write_json(self.path / "stages.json", {"format": FORMAT_VERSION, "stages": paths})

    def problems(self) -> list[str]:
        """The warnings with which the run ended."""
        file = self.path / "problems.json"
        return read_json(file)["problems"] if file.is_file() else []

    def set_problems(self, problems: list[str]) -> None:
        write_json(self.path / "problems.json", {"format": FORMAT_VERSION, "problems": problems})

    def mark_finished(self, key: str, result: Path) -> None:
        marker = {"key": key, "result": result.name, "sha256": file_digest(result)}
        write_json(self.path / "finished.json", {"format": FORMAT_VERSION, **marker})

    def begin(self, stages: dict[str, Path]) -> None:
        """Mark the run unfinished, and remove any checkpoint that a kill left half written."""
        for file in (self.path / "finished.json", *self.path.glob(".????????.*.pth")):
            file.unlink(missing_ok=True)
        self.set_stage_paths(stages)

    def result(self, key: str) -> Path | None:
        """The checkpoint of a finished run with this key."""
        file = self.path / "finished.json"
        marker = read_json(file) if file.is_file() else {}
        if marker.get("key") != key:
            return None
        result = self.path / marker["result"]
        if not result.is_file() or file_digest(result) != marker["sha256"]:
            raise UserError(
                f"{result} was removed or changed after its run finished. Restore it, or delete "
                f"{self.path} to train it again."
            )
        return result

    def set_aside(self) -> Path | None:
        """Move an earlier run's results to a subfolder, so that a new run overwrites nothing."""
        names = (
            "best.pth",
            "epoch_*.pth",
            "unfinished.pth",
            "last_checkpoint",
            "finished.json",
            "stages.json",
            "problems.json",
        )
        files = [file for name in names for file in self.path.glob(name)]
        if not any(file.suffix == ".pth" for file in files):
            return None
        stages = self.stage_paths()
        prefix = time.strftime("earlier_%Y%m%d_%H%M%S_")
        earlier = RunFolder(Path(tempfile.mkdtemp(prefix=prefix, dir=self.path)))
        for file in files:
            file.rename(earlier.path / file.name)
        earlier.set_stage_paths(stages)
        return earlier.path

"""M2CAI16-workflow: `train_dataset/` and `test_dataset/`, each with videos beside their labels."""

from pathlib import Path
from typing import ClassVar

from mmsurg.sources.public.cholect50_classes import PHASES
from mmsurg.sources.public.phase_text import PhaseTextSource, numbered_split
from mmsurg.sources.source import Split

_TEST = "test_"


class M2CAI16(PhaseTextSource):
    name = "m2cai16"
    phases = ("TrocarPlacement", *PHASES)
    id_form, id_prefix = "workflow_video_{:02d}", "(?:test[ _-]?)?(?:workflow[ _-]?video)?"
    label_folders, example_label = ("train_dataset", "test_dataset"), "workflow_video_01.txt"
    # The paper validates on 4 of the 14 test videos, and does not say which.
    splits: ClassVar[dict[str, Split]] = {
        "27-4-10": {
            **numbered_split(id_form, train=range(1, 28)),
            **numbered_split(_TEST + id_form, val=range(1, 5), test=range(5, 15)),
        }
    }

    def normalise_id(self, text: str) -> str:
        plain = super().normalise_id(text)
        is_test = text.strip().lower().startswith("test") and not plain.startswith("test")
        return _TEST + plain if is_test and plain != text else plain

    def id_of_label(self, file: Path) -> str | None:
        video_id = super().id_of_label(file)
        return video_id and _by_folder(video_id, file)

    def id_of_video(self, file: Path) -> str:
        return _by_folder(super().id_of_video(file), file)

    def frame_rate(self, video_id: str) -> float:
        return 25

    def video_folders(self, base: Path, label_file: Path, videos: Path | None) -> list[Path]:
        return [videos or label_file.parent]


def _by_folder(video_id: str, file: Path) -> str:
    """Older downloads name test files like training files, so only the folder tells them apart."""
    is_test = file.absolute().parent.name.lower() == "test_dataset"
    return _TEST + video_id.removeprefix(_TEST) if is_test else video_id

"""HeiChole: `Annotations/Phase/Hei-Chole1_Annotation_Phase.csv` and `Videos/Full/`."""

from pathlib import Path
from typing import ClassVar

from mmsurg.sources.layout import child
from mmsurg.sources.public.cholect50_classes import PHASES
from mmsurg.sources.public.phase_text import PhaseTextSource, numbered_split
from mmsurg.sources.public.unpacked import unpacked_folders
from mmsurg.sources.source import Split

_AT_50_FPS = (16, 17, 18, 19, 20, 23, 24)
# The paper's ids are not published. Each of these subsets has videos at both rates.
_VAL, _TEST = (18, 6), (3, 9, 12, 15, 20, 24)


class HeiChole(PhaseTextSource):
    name = "heichole"
    phases = PHASES
    id_form, id_prefix = "Hei-Chole{}", "hei[ _-]?chole"
    label_suffix = r"([ _-]?annotation)?([ _-]?phase)?"
    label_folders, example_label = ("Annotations/Phase",), "Hei-Chole1_Annotation_Phase.csv"
    splits: ClassVar[dict[str, Split]] = {
        "16-2-6": numbered_split(
            id_form, train=sorted({*range(1, 25)} - {*_VAL, *_TEST}), val=_VAL, test=_TEST
        )
    }

    def frame_rate(self, video_id: str) -> float:
        return 50 if int(video_id.removeprefix("Hei-Chole")) in _AT_50_FPS else 25

    def video_folders(self, base: Path, label_file: Path, videos: Path | None) -> list[Path]:
        # HD/ repeats the videos at a higher resolution, which only takes longer to decode.
        if videos:
            return [videos, child(videos, "HD")]
        names = ("Videos/Full", "Videos/Full/HD", "Videos/HD", "Videos")
        return unpacked_folders(self.root, base, *names)

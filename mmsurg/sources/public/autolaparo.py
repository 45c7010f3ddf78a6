"""AutoLaparo's task 1: `labels/label_01.txt` and `videos/01.mp4`."""

from typing import ClassVar

from mmsurg.sources.public.phase_text import PhaseTextSource, numbered_split
from mmsurg.sources.source import Split


class AutoLaparo(PhaseTextSource):
    name = "autolaparo"
    phases = (
        *("Preparation", "Dividing Ligament and Peritoneum"),
        *("Dividing Uterine Vessels and Ligament", "Transecting the Vagina"),
        *("Specimen Removal", "Suturing", "Washing"),
    )
    first_frame = first_class = 1
    id_form, id_prefix = "{:02d}", "label|video"
    label_folders, example_label = ("labels",), "label_01.txt"
    splits: ClassVar[dict[str, Split]] = {
        "10-4-7": numbered_split(id_form, train=range(1, 11), val=range(11, 15), test=range(15, 22))
    }

"""Opening a surgery's pictures, and holding them to its labels."""

import math
from contextlib import suppress
from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.media import Frames, open_frames
from mmsurg.media.digests import pixels_digest
from mmsurg.sources.surgery import Surgery

END_TOLERANCE_SECONDS = 2
# Below this share the labels are a sample of the operation, and need not reach its end.
DENSE_LABELS = 0.9


def available_kinds(surgery: Surgery) -> list[str]:
    """Which of "video" and "images" exist for this surgery, the better first."""
    places = {"video": surgery.video, "images": surgery.images}
    return [kind for kind, path in places.items() if path and path.exists()]


def open_pictures(surgery: Surgery, prefer: str = "video") -> Frames:
    """The surgery's video or its 1 fps images. With `prefer="images"`, never the video."""
    if prefer not in ("video", "images"):
        raise UserError(f'data.prefer must be "video" or "images", not {prefer!r}.')
    from_video = prefer == "video" and "video" in available_kinds(surgery)
    path = surgery.video if from_video else surgery.images
    if path is None or not path.exists():
        nor = f", and there is no {surgery.video}" if prefer == "video" and surgery.video else ""
        raise UserError(
            f"{path}: the pictures of {surgery.id} are missing{nor}. Restore them, or leave "
            f"{surgery.id} out of the split (data.split)."
        )
    frames = open_frames(path, first_number=surgery.first_image, step=surgery.image_step)
    advice = (
        "Use the whole, matching video, or images with data.prefer=images."
        if from_video
        else "Restore the images: one a second, numbered as the labels are."
    )
    require_same_length(surgery, path, frames.duration, advice)
    return frames


def recording_digests(
    surgery: Surgery, cache: str | Path | None = None, *, store: bool = True
) -> set[str]:
    """What a checkpoint knows the recording by. One in common makes two recordings the same."""
    digests = {surgery.digest}
    if surgery.is_known_by_contents:
        # Missing or damaged pictures are reported where they are needed.
        with suppress(UserError):
            digests.add(pixels_digest(open_pictures(surgery), cache, store=store))
    return digests - {""}


def require_same_length(surgery: Surgery, path: Path, duration: float, advice: str) -> None:
    """Refuse a recording that cannot be the one that the labels describe."""
    surplus = round(duration) - surgery.seconds
    if abs(surplus) <= surgery.length_slack or not surgery.labelled.any():
        return
    if surgery.may_end_early:
        # Times in minutes, read as seconds, would end far earlier still.
        is_too_long = surplus > max(surgery.seconds, END_TOLERANCE_SECONDS)
        advice += (
            " If the rest has no phase, end the labels with a row for it, labelled -1."
            * is_too_long
        )
        if not surgery.labelled[: math.ceil(duration)].any():
            advice = "Count the times from the video's start, not as times of day."
    else:
        is_too_long = surgery.labelled.mean() > DENSE_LABELS and surplus > END_TOLERANCE_SECONDS
    if surplus < -END_TOLERANCE_SECONDS or is_too_long:
        line = f", line {surgery.last_line}," if surgery.last_line else ""
        raise UserError(
            f"{path} lasts {duration:.0f} s, but {surgery.label_file}{line} labels "
            f"{surgery.seconds} s, so one is cut off or they do not belong together. {advice}"
        )

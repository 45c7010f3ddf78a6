"""Opening a surgery's pictures, and holding them to its labels."""

from mmsurg.errors import UserError
from mmsurg.media import Frames, open_frames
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
        raise UserError(
            f"{path}: the pictures of {surgery.id} are missing. Restore the folder, or leave "
            f"{surgery.id} out of the split (data.split)."
        )
    frames = open_frames(path)
    surplus = round(frames.duration) - surgery.seconds
    is_dense = surgery.labelled.mean() > DENSE_LABELS
    if surplus < -END_TOLERANCE_SECONDS or (is_dense and surplus > END_TOLERANCE_SECONDS):
        mend = (
            "Use the whole, matching video, or set data.prefer=images."
            if from_video
            else "Restore the images: one a second, numbered as the labels are."
        )
        raise UserError(
            f"{path} lasts {frames.duration:.0f} s, but {surgery.label_file} labels "
            f"{surgery.seconds} s, so one is cut off or they do not belong together. {mend}"
        )
    return frames

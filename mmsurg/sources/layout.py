"""Finding a dataset's files in the folders that users really have."""

from pathlib import Path

from mmsurg.errors import UserError, listing


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without those that file managers and zip tools leave."""
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except PermissionError as error:
        raise UserError(f"{folder}: {error.strerror}. Ask for the right to read it.") from error
    return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]


def child(folder: Path, name: str) -> Path:
    """`folder / name`, in whatever letter case it exists."""
    if (folder / name).exists():
        return folder / name
    matches = (entry for entry in visible(folder) if entry.name.lower() == name.lower())
    return next(matches, folder / name)


def find_folder(root: Path, name: str) -> Path:
    """`root / name`, looking inside the wrapper folder that unpacking a zip may leave."""
    if (folder := child(root, name)).is_dir():
        return folder
    inner = [folder for entry in visible(root) if (folder := child(entry, name)).is_dir()]
    if len(inner) > 1:
        raise UserError(f"{root} holds several datasets ({listing(inner)}). Name one of them.")
    return inner[0] if inner else root / name

"""The one exception that users are meant to read."""

from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a user's files or settings. The message names the file and how to fix it."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest

"""One file as text, rows, JSON or XML. Each is parsed at most once, when a reader asks for it."""

from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import ContentHandler, SAXParseException

from defusedxml import DefusedXmlException, sax

from mmsurg.errors import UserError
from mmsurg.files import read_json
from mmsurg.sources.formats.tables import Rows, read_rows, read_text

_HEAD_CHARACTERS = 20_000


class OpenedFile:
    """A file that each annotation tool's reader looks at in turn, sharing what is parsed.

    Args:
        path: The file.
        fps: The rate at which it counts frames, if the user gave one.
    """

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path, self.fps, self.suffix = path, fps, path.suffix.lower()

    @cached_property
    def text(self) -> str:
        """Empty unless the file is plain text."""
        is_text = self.suffix not in (".xlsx", ".anvil", ".eaf", ".xml", ".json")
        return read_text(self.path) if is_text else ""

    @cached_property
    def head(self) -> str:
        """The start of the text in lower case, where signatures are looked for."""
        return self.text[:_HEAD_CHARACTERS].lower()

    def sheets(self, word: str) -> dict[str, Rows]:
        """By name, if `word` is near the top of one."""
        if self.suffix == ".xlsx":
            tops = (row for rows in self._sheets.values() for _, row in rows[:200])
            return self._sheets if any(word in " ".join(row).lower() for row in tops) else {}
        return self._sheets if word in self.head else {}

    @cached_property
    def _sheets(self) -> dict[str, Rows]:
        sheets = read_rows(self.path, or_spaces=False)
        return {name: stripped(rows) for name, rows in sheets.items()}

    @cached_property
    def json(self) -> Any:
        return read_json(self.path) if self.suffix == ".json" else None

    @cached_property
    def xml(self) -> Element | None:
        """The root. Each element's line is its attribute "line"."""
        if self.suffix not in (".anvil", ".eaf", ".xml"):
            return None
        handler = _TreeWithLines()
        try:
            sax.parseString(self.path.read_bytes(), handler)
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}. Check the path.") from error
        except DefusedXmlException:
            raise UserError(
                f"{self.path}: XML entities and outside references are not read. Remove the "
                "DOCTYPE, or save the file again from the annotation tool."
            ) from None
        except (SAXParseException, LookupError, ValueError) as error:
            line = error.getLineNumber() if isinstance(error, SAXParseException) else 1
            raise UserError(
                f"{self.path}, line {line}: not valid XML. Save it again from the annotation "
                "tool, or copy it again if it was cut off."
            ) from None
        return handler.tree.close()


def line_of(element: Element) -> int:
    return int(element.attrib["line"])


def stripped(rows: Rows) -> Rows:
    return [(line, [cell.replace("\xa0", " ").strip() for cell in row]) for line, row in rows]


class _TreeWithLines(ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.tree = TreeBuilder()

    def setDocumentLocator(self, locator: Any) -> None:
        self.locator = locator

    def startElement(self, name: str, attrs: Any) -> None:
        self.tree.start(name, {**attrs, "line": str(self.locator.getLineNumber())})

    def endElement(self, name: str) -> None:
        self.tree.end(name)

    def characters(self, content: str) -> None:
        self.tree.data(content)

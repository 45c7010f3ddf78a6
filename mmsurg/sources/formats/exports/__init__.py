"""The files of annotation tools, and the layouts that other projects ship labels in."""

from mmsurg.sources.formats.exports.detect import EXPORT_SUFFIXES, read_export
from mmsurg.sources.formats.exports.spans import Export, Span

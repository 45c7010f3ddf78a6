"""Synthetic surgeries, written in each dataset's own format."""

from mmsurg.phantom.writer import write_phantom

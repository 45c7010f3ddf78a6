#!/usr/bin/env python3
"""The `mmsurg` command as a file, which torchrun needs."""

from mmsurg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

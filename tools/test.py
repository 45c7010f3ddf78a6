#!/usr/bin/env python3
"""Runs mmaction2's own installed test.py. Try --help."""

from mmsurg.upstream.stock_tools import run_stock_tool

if __name__ == "__main__":
    run_stock_tool("test.py")

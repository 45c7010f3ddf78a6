"""Readers of the file formats that hold labels, splits and patients."""

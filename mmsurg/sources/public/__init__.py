"""A reader for each public dataset."""

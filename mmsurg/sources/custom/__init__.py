"""The reader for your own videos, with their classes and split."""

"""SurgFUTR: its baseline, Lite, S, the teacher and the student (TS)."""

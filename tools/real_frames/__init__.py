"""The parts of check_real_frames.py."""

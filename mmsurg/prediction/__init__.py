"""From a checkpoint and a video to answers."""

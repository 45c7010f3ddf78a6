"""Starting several processes, and keeping them in step."""

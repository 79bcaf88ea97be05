"""Can I trust this log? What became of each source row, and what looks wrong."""

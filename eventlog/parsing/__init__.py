"""Text and loosely typed columns as keys, numbers, flags and times. Nothing is guessed."""

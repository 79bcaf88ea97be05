"""One HTML page about a log, and its pictures singly."""

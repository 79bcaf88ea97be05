"""Validates declarations against their tables, and compiles them into the plan of a partition."""

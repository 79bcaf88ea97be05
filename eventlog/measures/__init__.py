"""Measures: functions from a log to a lazy frame."""

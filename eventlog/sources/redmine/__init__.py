"""Readers and the sync for Redmine. `eventlog.redmine` exports the public names."""

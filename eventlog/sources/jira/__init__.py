"""Staging and declarations for Jira. `eventlog.jira` exports the public names."""

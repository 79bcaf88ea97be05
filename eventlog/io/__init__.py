"""File input and output: tables, JSON, XES, rule tables, stores and atomic writes."""

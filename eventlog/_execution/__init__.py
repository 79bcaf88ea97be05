"""Runs a log's plan for each partition of cases: in threads, through scratch files, or on Dask."""

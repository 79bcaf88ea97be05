import json

import polars as pl
import pytest

from eventlog.cli import main


@pytest.fixture
def run_cli(capsys):
    """Run the command, and return its exit status, standard output and standard error."""

    def run_cli(*arguments):
        return main([*map(str, arguments)]), *capsys.readouterr()

    return run_cli


@pytest.fixture
def read_records(run_cli):
    """Return the command's JSON records, after checking that its CSV has as many."""

    def read_records(*arguments):
        status, stdout, stderr = run_cli(*arguments, "--format", "json")
        assert status == 0, stderr
        records = json.loads(stdout)
        assert pl.read_csv(run_cli(*arguments, "--format", "csv")[1].encode()).height == len(
            records
        )
        return records

    return read_records

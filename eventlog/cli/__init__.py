"""The `eventlog` command: a thin layer on the public API, for scheduled jobs."""

from __future__ import annotations

import io
import logging
import sys
from collections.abc import Sequence

import polars as pl

import eventlog as el
from eventlog.cli.parser import create_parser
from eventlog.errors import format_cause, use_command_hints


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Args:
        argv: The arguments after the program name. By default those of the process.

    Returns:
        The exit status: 0 on success, 1 for invalid input, and 130 after an interrupt.

    Raises:
        SystemExit: With status 2 for invalid usage, and with status 0 after `--help`.

    Examples:
        >>> main(["export", "--quiet", "fixtures/redmine", "issues.xes"])
        0
    """
    arguments = create_parser().parse_args(argv)
    logging.basicConfig(format="eventlog: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows uses a code page, which cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with use_command_hints():
            arguments.run(arguments)
    except BrokenPipeError:
        return 0
    except (el.EventLogError, OSError, pl.exceptions.PolarsError) as error:
        print("eventlog:", *format_cause(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

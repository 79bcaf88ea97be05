"""Builders of small XES documents."""

import eventlog as el
from tests.helpers import day

LOG_TAG = '<log xmlns="http://www.xes-standard.org/">'


def format_event(activity, day_number=None, attributes=None, elements=""):
    strings = {"concept:name": activity, **(attributes or {})}
    tags = [f'<string key="{k}" value="{v}"/>' for k, v in strings.items() if v is not None]
    if day_number is not None:
        tags.append(f'<date key="time:timestamp" value="{day(day_number).isoformat()}"/>')
    return f"<event>{''.join(tags)}{elements}</event>"


def read_traces(directory, *traces, header=LOG_TAG, footer="</log>", encoding="utf-8", **options):
    text = header + "\n".join(f"<trace>{trace}</trace>" for trace in traces) + footer
    (directory / "my.xes").write_text(text, encoding)
    return el.read_xes(directory / "my.xes", **options)


def count_findings(log):
    return {check: count for check, count, *_ in el.audit(log).findings.rows() if count}

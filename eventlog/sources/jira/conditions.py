"""Conditions on the rows of the `changes` source."""

import polars as pl

from eventlog.sources.tracker import conditions

is_housekeeping = pl.col("property") == "housekeeping"
is_redundant = pl.col("is_redundant")


def changed(field: str, *, to: conditions.Values = ..., from_: conditions.Values = ...) -> pl.Expr:
    """Return the condition, for a rule of the source `changes`, that a field changed.

    Items that give no event, such as the id replacements of a move between projects, do not match.

    Args:
        field: A column of the staged `issues`, such as `"priority_id"`, or a custom field by name
            or as `cf_<id>`.
        to: One or more new values; by default any. Give statuses and other look-ups by id or name,
            people by id, and `None` for an empty field.
        from_: One or more old values, in the same form.

    Returns:
        The condition. Names are resolved when the process is built.

    Raises:
        DeclarationError: If `field` lacks the suffix `_id` that its column has.

    Examples:
        >>> reject = el.Activity("Reject", el.jira.changed("status_id", to="Rejected"))
        >>> process = el.jira.ISSUES.with_activities("changes", reject)
        >>> log = process.build(el.jira.read("fixtures/jira"))
        >>> log.filter_containing("Reject").cases.collect()["case_id"].to_list()
        ['SHOP-3']
    """
    return conditions.changed(field, to=to, from_=from_) & ~is_redundant

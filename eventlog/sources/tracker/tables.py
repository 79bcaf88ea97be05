"""The tables that every tracker is staged into. They have Redmine's names."""

from collections.abc import Collection

import polars as pl

from eventlog.errors import DeclarationError, format_unknown
from eventlog.model.columns import INSTANT

Names = str | int | Collection[str | int]
ID, TEXT, FLAG = pl.Int64(), pl.String(), pl.Boolean()

# The field, as the API calls it, and the table that names its values.
LOOKUPS = {
    "project": "projects",
    "tracker": "trackers",
    "priority": "issue_priorities",
    "status": "issue_statuses",
    "fixed_version": "versions",
    "category": "issue_categories",
}
REFERENCES = (*LOOKUPS, "author", "assigned_to", "parent")

# Custom field formats whose values are ids, and the table that names them.
CHOICES = {"enumeration": "custom_field_enumerations", "version": "versions"}

# The columns that we keep. The models and the schema of the API's replies are made from these.
TABLE_SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "issues": {
        "id": ID,
        **{f"{field}_id": ID for field in REFERENCES},
        "subject": TEXT,
        "description": TEXT,
        "start_date": pl.Date(),
        "due_date": pl.Date(),
        "done_ratio": ID,
        "estimated_hours": pl.Float64(),
        "is_private": FLAG,
        "created_on": INSTANT,
        "updated_on": INSTANT,
        "closed_on": INSTANT,
    },
    "journals": {
        "id": ID,
        "journalized_id": ID,
        "user_id": ID,
        "created_on": INSTANT,
        "notes": TEXT,
        "private_notes": FLAG,
    },
    "journal_details": {
        "id": ID,
        "journal_id": ID,
        "property": TEXT,
        "prop_key": TEXT,
        "old_value": TEXT,
        "value": TEXT,
    },
    **{table: {"id": ID, "name": TEXT} for table in LOOKUPS.values()},
    "custom_fields": {"id": ID, "name": TEXT, "field_format": TEXT, "multiple": FLAG},
    "custom_field_enumerations": {"id": ID, "custom_field_id": ID, "name": TEXT},
    "users": {"id": ID, "name": TEXT, "firstname": TEXT, "lastname": TEXT},
    "custom_values": {"customized_id": ID, "custom_field_id": ID, "value": TEXT},
}
TABLE_SCHEMAS["issue_statuses"] |= {"is_closed": FLAG, "position": ID}
TABLE_SCHEMAS["issue_priorities"] |= {"position": ID}
PEOPLE = {"issues": ("author", "assigned_to"), "journals": ("user",)}
ASKED_FOR = "asked for "
"""Before the name of a column of `issues` that is to be a case attribute."""


def resolve_ids(given: Collection[int | str], lookup: pl.DataFrame, kind: str) -> list[int]:
    """Ids as they are, and the ids that a look-up has for names."""
    names = {id_: name for id_, name in lookup.select("id", "name").rows() if name}
    ids = []
    for each in given:
        found = [id_ for id_, name in names.items() if name == each]
        found = found or [
            i for i, name in names.items() if name.casefold() == str(each).strip().casefold()
        ]
        if not isinstance(each, str) or (not found and each.isdecimal()):
            found = [int(each)]
        if not found:
            raise DeclarationError(format_unknown(kind, str(each), names.values()))
        ids += found
    return ids


def to_list(names: Names) -> list[int | str]:
    return [names] if isinstance(names, str | int) else [*(names or ())]

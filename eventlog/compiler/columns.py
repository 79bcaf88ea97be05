"""Columns that exist only between the source tables and a log's frames."""

RULE = "__rule"
"""The index of the rule that classifies a row, among all rules of the process."""
HEADER_KEY = "__header_key"
"""The key by which a change row refers to its header."""
HEADER_INDEX = "__header_index"
SEQUENCE = "__sequence"
"""The prefix of the column that orders headers with equal timestamps."""
ORIGIN_PART = "__origin"
"""The prefix of the columns that identify a source row."""
KEY_SHAPE = "__key_shape"
"""Tells apart composite keys that give the same case id."""
IS_REPEAT = "__is_repeat"

# Only the audit reads these.
SOURCE_INDEX = "__source_index"
SOURCE_ROW = "__source_row"
CHANGE_LABEL = "__change_label"
RAW_ROW = "__raw_row"


def is_header_column(name: str) -> bool:
    """Return whether a column says for which case, when or by whom a row was written."""
    return name in ("case_id", "timestamp", "user") or name.startswith(SEQUENCE)

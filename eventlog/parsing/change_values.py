"""The ids in `changed_from` and `changed_to`, and the names that conditions use for them."""

import difflib
import re
from dataclasses import replace

import polars as pl

from eventlog.errors import DeclarationError, format_list, format_unknown
from eventlog.parsing.operands import (
    CHANGE_VALUE_COLUMNS,
    INITIAL_PREFIX,
    Context,
    Domain,
    Operand,
    build_column,
    get_domain,
)

CHANGED_ATTR = "changed_attr"
NOT_A_NAME = re.compile(r"\d*|\d{4}-\d\d-\d\d.*")


def resolve_column(name: str, context: Context) -> Operand:
    """Return the operand of a column, with its decoded form if it holds change values."""
    column = build_column(name, context)
    if name not in CHANGE_VALUE_COLUMNS or CHANGED_ATTR not in context.schema or not column.is_text:
        return column
    domains = get_field_domains(context)
    names_by_key = {
        f"{field}:{key}": value
        for field, domain in domains.items()
        for key, value in domain.names_by_id.items()
        if key != value
    }
    expr = column.text
    if names_by_key:
        key = pl.concat_str(CHANGED_ATTR, name, separator=":")
        expr = pl.coalesce(key.replace_strict(names_by_key, default=None), expr)
    domain = Domain(
        name=name,
        values=tuple(value for domain in domains.values() for value in domain.values),
        is_multi_valued=any(domain.is_multi_valued for domain in domains.values()),
    )
    return replace(column, decoded=Operand(expr, pl.String(), name, domain=domain))


def get_field_domains(context: Context) -> dict[str, Domain]:
    """Return the domain of each attribute by its `changed_attr`, if `context` admits that."""
    metadata = context.metadata
    attributes = {*metadata.changed_as, *metadata.lookups, *metadata.orders}
    fields = {metadata.changed_as.get(name, name): name for name in sorted(attributes)}
    return {
        field: get_domain(attribute, metadata)
        for field, attribute in fields.items()
        if context.changed_attrs is None or field in context.changed_attrs
    }


def is_id(value: str, context: Context) -> bool:
    """Return whether `value` is an id in the look-up of a field that `context` admits."""
    return any(
        domain.names_by_id.get(value, value) != value
        for domain in get_field_domains(context).values()
    )


def holds_names(operand: Operand, context: Context) -> bool:
    """Return whether `operand` is a text attribute whose changes are stored under a field name."""
    return operand.domain.name.removeprefix(INITIAL_PREFIX) in context.metadata.changed_as


def validate_changed_attr(value: str, context: Context) -> None:
    """Reject an attribute's name where the events have another name for its field."""
    metadata = context.metadata
    field = metadata.changed_as.get(value, value)
    if field != value and value not in metadata.fields and not metadata.systems:
        raise DeclarationError(f"Changes of {value!r} have changed_attr = {field!r}. Use that.")


def validate_change_value(decoded: Operand, value: str, context: Context) -> None:
    """Raise unless `value` is a name, an id, or possibly the value of a field without look-up."""
    domains, names = get_field_domains(context), decoded.domain.values
    column = decoded.domain.name
    if is_id(value, context):
        if value in names and context.changed_attrs is not None:
            raise DeclarationError(
                f"{value!r} is both a name and an id in {column}. Write the id without quotes."
            )
        return
    if value in (*names, *decoded.domain.defaults) or NOT_A_NAME.fullmatch(value):
        return
    if not value.startswith(tuple(context.metadata.systems)):
        require_lookups(decoded, context)
    fields = context.changed_attrs
    if fields and all(field in domains for field in fields):
        if names and all(domain.values for domain in domains.values()):
            raise DeclarationError(format_unknown(f"value of {column}", value, names))
        dtypes = [context.schema.get(domain.name) for domain in domains.values()]
        if all(dtype is not None and dtype.is_integer() for dtype in dtypes):
            raise DeclarationError(
                f"For {format_list(sorted(fields))}, {column} holds ids, not names such as "
                f"{value!r}. Compare it with an id."
            )
    # Any text can be the value of a custom field, so only a likely misspelling is rejected.
    names_by_key = {name.casefold(): name for name in names}
    if similar := difflib.get_close_matches(value.casefold(), names_by_key, 1, cutoff=0.75):
        raise DeclarationError(
            f"Unknown value of {column} {value!r}. Did you mean {names_by_key[similar[0]]!r}? "
            "If it is the value of another field, add AND changed_attr = '<field>'."
        )


def require_lookups(decoded: Operand, context: Context) -> None:
    """Raise if the change values include ids whose look-ups a merge or an export has dropped."""
    metadata = context.metadata
    is_merged_or_exported = bool(metadata.systems) or metadata.lost_history
    # A log that was saved without look-ups still has the names of its ordered attributes.
    fields = [
        field
        for field, domain in get_field_domains(context).items()
        if field.endswith("_id")
        and not domain.values
        and (is_merged_or_exported or (domain.order and not metadata.lookups))
    ]
    if fields:
        column = decoded.domain.name
        raise DeclarationError(
            f"{column} holds ids for {format_list(fields)}, and this log has no look-up for their "
            "names. Apply the condition before merging or exporting, add AND changed_attr = "
            f"'<field>' for another field, or compare the stored text: CAST({column} AS TEXT)."
        )

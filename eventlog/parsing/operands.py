"""The typed operands of a condition, and what the log's metadata says about their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from eventlog.errors import DeclarationError
from eventlog.model.metadata import LogMetadata

INITIAL_PREFIX = "initial_"
VALUE_SEPARATOR = ", "
CHANGE_VALUE_COLUMNS = ("changed_from", "changed_to")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
LITERAL_TYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64()}


@dataclass(frozen=True)
class Domain:
    """What is known about the values of a text operand."""

    name: str = ""
    """The column that the values come from."""
    values: tuple[str, ...] = ()
    """Every possible value, or empty if they are unknown."""
    names_by_id: Mapping[str, str] = field(default_factory=dict)
    """The look-up table. An id that it lacks is a possible value too."""
    order: tuple[str, ...] = ()
    defaults: tuple[str, ...] = ()
    """Literals that COALESCE or CASE adds to the values."""
    is_multi_valued: bool = False
    is_plain_text: bool = False
    """The user cast it to text, so it is never parsed as a number or a date."""
    is_text_sum: bool = False
    """`+` concatenated it, where the user may have meant to add numbers."""

    @property
    def has_names(self) -> bool:
        """Whether the values are names from a list, and not arbitrary text."""
        return bool(self.values or self.order or self.is_multi_valued)

    def map_values(self, function: Callable[[str], str]) -> Domain:
        """Return the domain of a text function's result."""
        return replace(
            self,
            values=tuple(map(function, self.values)),
            names_by_id={key: function(name) for key, name in self.names_by_id.items()},
            order=tuple(dict.fromkeys(map(function, self.order))),
            defaults=tuple(map(function, self.defaults)),
        )


@dataclass(frozen=True, eq=False)
class Operand:
    """An expression with its type."""

    expr: pl.Expr
    dtype: pl.DataType
    label: str
    """How an error message refers to it."""
    literal: str | int | float | None = None
    domain: Domain = field(default_factory=Domain)
    decoded: Operand | None = None
    """For `changed_from` and `changed_to`: the same operand with names in place of ids."""

    @property
    def is_text(self) -> bool:
        return isinstance(self.dtype, TEXT_TYPES)

    @property
    def text(self) -> pl.Expr:
        """The expression as a String."""
        return self.expr if self.dtype == pl.String else self.expr.cast(pl.String)

    def with_expr(self, expr: pl.Expr, dtype: pl.DataType) -> Operand:
        """Return a converted operand, which keeps only the label."""
        return Operand(expr, dtype, self.label)

    def map_values(self, expr: pl.Expr, function: Callable[[str], str]) -> Operand:
        """Return the operand `expr`, which applies `function` to this one."""
        return Operand(expr, pl.String(), self.label, domain=self.domain.map_values(function))


@dataclass(frozen=True, eq=False)
class Context:
    """The columns that a condition can read, and the rows on which a part of it matters."""

    schema: pl.Schema
    metadata: LogMetadata
    guard: pl.Expr | None = None
    """False where another operand of an enclosing AND rejects the row."""
    changed_attrs: frozenset[str] | None = None
    """The values to which an enclosing AND restricts `changed_attr`."""

    def restrict_rows(self, conditions: Sequence[pl.Expr]) -> Context:
        """Return the context of an operand of AND whose other operands are `conditions`."""
        guards = [*conditions] if self.guard is None else [self.guard, *conditions]
        return replace(self, guard=pl.all_horizontal(guards)) if conditions else self

    def restrict_changed_attrs(self, values: Sequence[str] | None) -> Context:
        """Return the context in which `changed_attr` is one of `values`, unless that is None."""
        if values is None:
            return self
        return replace(
            self, changed_attrs=frozenset(values).intersection(self.changed_attrs or values)
        )

    def without_restrictions(self) -> Context:
        """Return the context of an aggregate's argument, which reads every row."""
        return Context(self.schema, self.metadata)

    def mask_rejected_rows(self, expr: pl.Expr) -> pl.Expr:
        """Return `expr`, but null on the rows that the guard rejects."""
        return expr if self.guard is None else pl.when(self.guard.fill_null(True)).then(expr)

    def build_empty_frame(self, expr: pl.Expr) -> pl.LazyFrame:
        """Return a frame with no rows and the columns that `expr` reads."""
        # A selector has no root names.
        names = self.schema if expr.meta.has_multiple_outputs() else expr.meta.root_names()
        return _build_empty_frame(tuple({name: self.schema[name] for name in names}.items()))

    def resolve_dtype(self, expr: pl.Expr) -> pl.DataType:
        """Return the type of `expr` without computing it."""
        if expr.meta.is_column():
            return self.schema[expr.meta.output_name()]
        dtypes = self.build_empty_frame(expr).select(expr).collect_schema().dtypes()
        if len(dtypes) != 1:
            raise DeclarationError(f"Expected one column, got {len(dtypes)}.")
        return dtypes[0]


@lru_cache(maxsize=256)
def _build_empty_frame(columns: tuple[tuple[str, pl.DataType], ...]) -> pl.LazyFrame:
    """Building the frame takes longer than resolving a type against it."""
    return pl.LazyFrame(schema=columns)


def build_literal(value: str | int | float) -> Operand:
    """Return the operand of a text or number literal."""
    return Operand(pl.lit(value), LITERAL_TYPES[type(value)], f"{value!r:.60}", value)


def build_column(name: str, context: Context) -> Operand:
    """Return the operand of a column. `initial_status` has the values of `status`."""
    dtype, metadata = context.schema[name], context.metadata
    if not isinstance(dtype, TEXT_TYPES):
        return Operand(pl.col(name), dtype, name)
    attribute = name if name in metadata.orders else name.removeprefix(INITIAL_PREFIX)
    domain = get_domain(attribute, metadata)
    if attribute != name:
        domain = replace(domain, name=name)
    if isinstance(dtype, pl.Enum):
        categories = tuple(dtype.categories)
        # Activities are listed in the order of their rules, which is not a ranking.
        order = domain.order or (() if name == "activity" else categories)
        domain = replace(domain, values=categories, order=order)
    return Operand(pl.col(name), dtype, name, domain=domain)


def get_domain(attribute: str, metadata: LogMetadata) -> Domain:
    """Return what `metadata` says about the values of a case attribute."""
    names_by_id = metadata.lookups.get(attribute, {})
    is_multi_valued = attribute in metadata.multi_valued
    values = [*names_by_id.values()]
    if is_multi_valued:
        values += [part for value in values for part in value.split(VALUE_SEPARATOR)]
    return Domain(
        name=attribute,
        values=tuple(values),
        names_by_id=names_by_id,
        order=tuple(dict.fromkeys(metadata.orders.get(attribute, ()))),
        is_multi_valued=is_multi_valued,
    )


def merge_domains(branches: Sequence[Operand]) -> Domain:
    """Return the domain of an operand that takes its value from one of `branches`."""
    literals = [str(branch.literal) for branch in branches if branch.literal is not None]
    domains = [b.domain for b in branches if b.literal is None and b.dtype != pl.Null]
    if not domains:
        return Domain()
    return Domain(
        name=domains[0].name,
        values=sum((d.values for d in domains), ()) if all(d.values for d in domains) else (),
        names_by_id=domains[0].names_by_id,
        order=next((domain.order for domain in domains if domain.order), ()),
        defaults=sum((domain.defaults for domain in domains), tuple(literals)),
        is_multi_valued=any(domain.is_multi_valued for domain in domains),
        is_plain_text=all(domain.is_plain_text for domain in domains),
        is_text_sum=any(domain.is_text_sum for domain in domains),
    )

"""Classification: a source's activities as `when/then` chains."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, NamedTuple

import polars as pl

from eventlog.compiler.columns import RULE
from eventlog.compiler.validator import TypedExpr, Validator
from eventlog.errors import DeclarationError, find_duplicates, format_list
from eventlog.model.columns import END_FLAGS, START_FLAGS, SpanFlag, list_columns_read
from eventlog.model.declarations import Activity, EventSource, Rule, Span
from eventlog.parsing.expressions import map_elementwise

RULE_TYPE, FLAGS_TYPE = pl.UInt16(), pl.UInt8()
MAX_RULES = 2**16 - 1
MAX_CHAIN_LENGTH = 24
"""Polars plans a chain in quadratic time, so a longer one is split."""
MIN_RULES_FOR_DISTINCT_ROWS = 64


class Branch(NamedTuple):
    """Rules whose events have the same timestamp and user. A row can give an event in each."""

    rule_indices: Sequence[int]
    matches_all: bool = False
    """Each rule that a row meets gives an event, and not only the first."""
    roles: Mapping[str, TypedExpr] = {}
    """The timestamp and user, if a rule declares its own."""


class Classifier:
    """A source's rules: those declared, then one for each value of its `activity` column.

    Rules are numbered across all sources of a process. This source's start at `offset`.
    """

    def __init__(
        self,
        source: EventSource,
        column_values: Sequence[str],
        offset: int,
        span: Span | None,
        validator: Validator,
    ) -> None:
        self.offset, self.span, self.rules = offset, span, [*map(Rule.of, source.activities)]
        if duplicates := find_duplicates(rule.name for rule in self.rules):
            validator.report("activities", f"duplicate names {format_list(duplicates)}.")
        if not self.rules and source.activity is None:
            validator.report("activities", "expected at least one.")
        self.conditions = {
            index: validator.resolve_condition(describe_rule(rule), rule.when)
            for index, rule in enumerate(self.rules)
            if rule.when is not None
        }
        untimed = [index for index, rule in enumerate(self.rules) if rule.timestamp is None]
        independent = [i for i in untimed if source.match == "all" or self.rules[i].is_independent]
        self.chain = sorted({*untimed} - {*independent})
        self.branches = [Branch(self.chain)] if self.chain or source.activity is not None else []
        self.branches += [Branch(independent, matches_all=True)] if independent else []
        self.branches += self._resolve_timed_rules(validator)
        self.rule_from_column = self._add_column_rules(source, column_values, validator)
        self.row_flags = _resolve_row_flags(source, span, validator)
        self.is_row_wise, self.schema = validator.is_row_wise, validator.schema

    def _resolve_timed_rules(self, validator: Validator) -> list[Branch]:
        branches = []
        for index, rule in enumerate(self.rules):
            role = describe_rule(rule)
            if rule.timestamp is not None:
                roles = {"timestamp": validator.resolve_timestamp(role, rule.timestamp)}
                if rule.user is not None:
                    roles["user"] = validator.resolve_id(role, rule.user)
                self.conditions.setdefault(index, roles["timestamp"].expr.is_not_null())
                branches.append(Branch([index], roles=roles))
            elif rule.user is not None:
                validator.report(role, "a rule with its own user= needs its own timestamp=.")
        return branches

    def _add_column_rules(
        self, source: EventSource, values: Sequence[str], validator: Validator
    ) -> pl.Expr | None:
        """Add a rule for each value of the `activity` column, and return each row's."""
        if source.activity is None:
            return None
        declared = {rule.name: rule for rule in self.rules}
        # The span may name an activity that no row has yet.
        expected = [name for name in (self.span.names if self.span else ()) if name not in declared]
        names = [
            name
            for name in dict.fromkeys([*values, *expected])
            if name and not (name in declared and declared[name].is_dropped)
        ]
        if len(names) > MAX_RULES:
            raise DeclarationError(
                f"{validator.location} has {len(names):,} activities, and the limit is "
                f"{MAX_RULES:,}. Check that activity= names the right column."
            )
        first_index = pl.lit(self._get_global_index(len(self.rules)), RULE_TYPE)
        self.rules += [Rule(name=name) for name in names]
        column = validator.resolve("activity", source.activity).expr.cast(pl.String)
        return column.cast(pl.Enum(names), strict=False).to_physical().cast(RULE_TYPE) + first_index

    def _get_global_index(self, index: int) -> int:
        return min(self.offset + index, MAX_RULES)

    @cached_property
    def _rule_flags(self) -> list[int | None]:
        """Each rule's span flags, or None if it gives no event."""
        return [None if rule.is_dropped else get_span_flags(rule, self.span) for rule in self.rules]

    @cached_property
    def _has_added_rules(self) -> bool:
        return any(self.rules[index].is_added for index in self.chain)

    @property
    def can_start_and_end(self) -> tuple[bool, bool]:
        """Whether this source can give a start event, and whether it can give an end event."""
        union = reduce(or_, filter(None, self._rule_flags), 0)
        return bool(union & START_FLAGS), bool(union & END_FLAGS)

    def build_rule(self, branch: Branch) -> pl.Expr:
        """Return each row's rule index. With `matches_all` it is a list of them."""
        indices = [*map(self._get_global_index, range(len(self.rules)))]
        if not branch.matches_all:
            from_column = None if branch.roles else self.rule_from_column
            return self._build_chain(branch.rule_indices, indices, RULE_TYPE, from_column)
        matches = (self._build_chain([i], indices, RULE_TYPE, None) for i in branch.rule_indices)
        rules = pl.concat_list(matches).list.drop_nulls()
        return self._skip_equal_rows(rules, pl.List(RULE_TYPE), len(branch.rule_indices))

    def build_original_rule(self) -> pl.Expr | None:
        """Return the rule that each row would meet without `with_activities`, if that added any."""
        if not self._has_added_rules:
            return None
        return self.build_rule(Branch([i for i in self.chain if not self.rules[i].is_added]))

    def build_flags(self, branch: Branch) -> pl.Expr:
        """Return each row's span flags, or null if it gives no event.

        This evaluates only rules that can change the result. With `matches_all` it reads `RULE`.
        """
        if branch.matches_all:
            flags = self._look_up(self._rule_flags, pl.col(RULE))
        elif self.span and branch.rule_indices is self.chain and self._has_added_rules:
            flags = self._build_flags_of_renamed_rows(branch, self.span)
        else:
            flags = self._build_flag_chain(branch, branch.rule_indices, self._rule_flags)
        for flag, condition in self.row_flags.items():
            flags &= ~((~condition.fill_null(False)).cast(FLAGS_TYPE) * flag)
        return flags

    def _build_flags_of_renamed_rows(self, branch: Branch, span: Span) -> pl.Expr:
        """A row that an added rule renames keeps the flags of the rule that it met before."""
        added = {i for i in self.chain if self.rules[i].is_added} - {
            i for i in self.chain if self.rules[i].name in span.names
        }
        values = [flag or 0 for flag in self._rule_flags]
        flags = self._build_flag_chain(branch, [i for i in self.chain if i not in added], values)
        flags = flags.fill_null(0)
        if dropped := {
            self.offset + i: self.rules[i].name for i in added if self.rules[i].is_dropped
        }:
            rows = pl.struct(rule=self.build_rule(branch), flags=flags)
            flags = map_elementwise(rows, partial(_require_span_rows, dropped), FLAGS_TYPE)
        has_event = [None if flag is None else 0 for flag in self._rule_flags]
        return flags + self._build_flag_chain(branch, self.chain, has_event)

    def _build_flag_chain(
        self, branch: Branch, indices: Sequence[int], values: Sequence[int | None]
    ) -> pl.Expr:
        from_column = None
        if self.rule_from_column is not None and not branch.roles:
            from_column = self._look_up(values, self.rule_from_column)
        return self._build_chain(indices, values, FLAGS_TYPE, from_column)

    def _look_up(self, values: Sequence[int | None], rule: pl.Expr) -> pl.Expr:
        by_rule = pl.Series([*[None] * self.offset, *values], dtype=FLAGS_TYPE)
        return map_elementwise(rule, by_rule.gather, FLAGS_TYPE)

    def _build_chain(
        self,
        indices: Sequence[int],
        values: Sequence[int | None],
        dtype: pl.DataType,
        from_column: pl.Expr | None,
    ) -> pl.Expr:
        """Return the value of a row's first matching rule, else of its column, else the ELSE."""
        default = next((values[i] for i in indices if i not in self.conditions), None)
        conditional = [i for i in indices if i in self.conditions]
        while from_column is None and conditional and values[conditional[-1]] == default:
            conditional.pop()
        result = pl.lit(default, dtype)
        result = result if from_column is None else pl.coalesce(from_column, result)
        for start in reversed(range(0, len(conditional), MAX_CHAIN_LENGTH)):
            chain: Any = pl
            for index in conditional[start : start + MAX_CHAIN_LENGTH]:
                chain = chain.when(self.conditions[index]).then(pl.lit(values[index], dtype))
            result = chain.otherwise(result)
        return self._skip_equal_rows(result, dtype, len(conditional))

    def _skip_equal_rows(self, expr: pl.Expr, dtype: pl.DataType, rule_count: int) -> pl.Expr:
        """Polars evaluates every rule on every row, so many rules see each distinct row once."""
        if rule_count < MIN_RULES_FOR_DISTINCT_ROWS or not self.is_row_wise:
            return expr
        columns = list_columns_read(expr, self.schema)
        if not columns:
            return expr
        return map_elementwise(pl.struct(*columns), partial(_map_distinct_rows, expr), dtype)


def _map_distinct_rows(expr: pl.Expr, rows: pl.Series) -> pl.Series:
    frame = rows.struct.unnest().lazy()
    distinct = frame.unique().with_columns(expr.alias(RULE))
    joined = frame.join(
        distinct, rows.struct.fields, "left", nulls_equal=True, maintain_order="left"
    )
    return joined.select(RULE).collect(engine="in-memory").to_series()


def _require_span_rows(dropped: Mapping[int, str], rows: pl.Series) -> pl.Series:
    rules, flags = rows.struct.unnest()
    if required := dropped.keys() & {*rules.filter(flags > 0).unique()}:
        raise DeclarationError(
            f"Cannot drop {dropped[min(required)]!r}: it renames rows that the span needs."
        )
    return flags


def get_span_flags(rule: Activity, span: Span | None) -> int:
    """Return the flags of a rule's events. Without a span, a case runs from first to last event."""
    if span is None:
        return int(SpanFlag.FIRST_STARTS | SpanFlag.LAST_ENDS)
    endpoints = zip(_get_endpoint_flags(span), (span.start.names, span.end.names), strict=True)
    return sum(flag for flag, names in endpoints if rule.name in names or not names)


def _get_endpoint_flags(span: Span) -> tuple[int, int]:
    start = SpanFlag.FIRST_STARTS if span.start.pick == "first" else SpanFlag.LAST_STARTS
    end = SpanFlag.FIRST_ENDS if span.end.pick == "first" else SpanFlag.LAST_ENDS
    return int(start), int(end)


def _resolve_row_flags(
    source: EventSource, span: Span | None, validator: Validator
) -> dict[int, pl.Expr]:
    """Return the condition that a row must meet to keep a flag, from `starts=` and `ends=`."""
    if span is None:
        return {}
    conditions = {"starts": source.starts, "ends": source.ends}
    return {
        flag: validator.resolve_condition(role, condition)
        for (role, condition), flag in zip(
            conditions.items(), _get_endpoint_flags(span), strict=True
        )
        if condition is not None
    }


def describe_rule(rule: Activity) -> str:
    """Return a rule's name, and its file and row if it has any, for an error message."""
    declared_in = Rule.of(rule).declared_in
    return f"activity {rule.name!r}" + (f" ({declared_in})" if declared_in else "")

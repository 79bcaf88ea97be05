"""A log's rows: a source of partitions, and the steps that transform each partition."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from eventlog._execution.partition_sources import MemorySource, PartitionSource
from eventlog._execution.polars_compat import scan_batches
from eventlog._execution.projection import (
    ColumnRecorder,
    Partition,
    Schemas,
    project,
    to_log_frames,
)
from eventlog._execution.resources import Resources
from eventlog.frames.cases import case_index, join_by_case
from eventlog.frames.log_frames import CASES, LogFrames, Projection
from eventlog.frames.present import LATEST_TIMES
from eventlog.frames.steps import Step
from eventlog.model.columns import CASE_INDEX

R = TypeVar("R")
T = TypeVar("T")
BuildOutputs = Callable[[LogFrames], Mapping[str, pl.LazyFrame]]


class Stage(NamedTuple):
    """A step, and the schemas of its input."""

    step: Step
    schemas: Schemas


class BoundStage(NamedTuple):
    """A stage, and the columns that later ones read of its output."""

    stage: Stage
    projection: Projection

    def transform(self, frames: LogFrames) -> dict[str, pl.LazyFrame]:
        """Return the frames that the step changes and that are read."""
        replaced = self.stage.step.transform(frames, self.projection).replaced
        return {
            n: rows.select(*self.projection[n])
            for n, rows in replaced.items()
            if n in self.projection
        }


@dataclass(frozen=True)
class Job(Generic[R]):
    """A function of one partition, which runs on its worker, and the columns that it reads."""

    projection: Projection
    function: Callable[[Partition], R]

    def then(self, function: Callable[[R], T]) -> Job[T]:
        first = self.function
        return Job(self.projection, lambda partition: function(first(partition)))

    def zip(self, other: Job[T]) -> Job[tuple[R, T]]:
        """Return a job that gives the results of both."""
        projection = {
            name: [
                *dict.fromkeys([*self.projection.get(name, ()), *other.projection.get(name, ())])
            ]
            for name in {**self.projection, **other.projection}
        }
        first, second = self.function, other.function
        return Job(projection, lambda partition: (first(partition), second(partition)))


@dataclass(frozen=True)
class Pipeline:
    """Each step's output is collected, so the work is linear in the number of steps."""

    source: PartitionSource
    schemas: Schemas
    stages: tuple[Stage, ...] = ()
    resources: Resources = field(default_factory=Resources)

    @classmethod
    def from_source(cls, source: PartitionSource) -> Pipeline:
        return cls(source, source.schemas)

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables hold what the log leaves out: free text, and the people behind pseudonyms.
        partitions = [*self.without_executor().run(self.select())]
        return Pipeline.from_source, (MemorySource(partitions, self.schemas),)

    def without_executor(self) -> Pipeline:
        """Pickling may happen inside a call to the executor, which must not be called again."""
        return replace(self, resources=replace(self.resources, executor=None))

    def with_step(self, step: Step) -> Pipeline:
        if not step.is_per_case:
            source = SinglePartitionSource(self)
            return replace(self, source=source, stages=()).with_step(
                step._replace(is_per_case=True)
            )
        schemas = self.schemas
        if not step.keeps_schemas:
            result = step.transform(to_log_frames({}, schemas), None)
            changed = {name: rows.collect_schema() for name, rows in result.replaced.items()}
            schemas = {name: changed.get(name) or schemas[name] for name in result}
        return replace(self, schemas=schemas, stages=(*self.stages, Stage(step, self.schemas)))

    def prepare(self, build_outputs: BuildOutputs) -> Job[Partition]:
        """Return the job that collects each partition's outputs, and reads nothing else."""
        projection = _find_projection(self.schemas, lambda frames: build_outputs(frames).values())
        return Job(projection, partial(_collect_outputs, build_outputs, self.schemas))

    def select(self, projection: Projection | None = None) -> Job[Partition]:
        """Return the job that collects `projection`, by default all columns, of each partition."""
        projection = _order_columns(self.schemas, projection or self.schemas)
        return Job(projection, partial(project, projection))

    def absorb_steps(self, job: Job[R]) -> Job[R]:
        """Return the job that does the same on the source's own partitions."""
        stages, projection = self._bind_stages(job.projection)
        return Job(projection, partial(_run_stages, stages, projection)).then(job.function)

    def run(self, job: Job[R]) -> Iterator[R]:
        """Yield the job's result for each partition, in order."""
        return (result for result, _ in self.run_with_side_outputs(job, ()))

    def scan(self, name: str, schema: pl.Schema) -> pl.LazyFrame:
        """Return these columns of one frame, for all partitions."""

        def compute_batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            return (partition[name] for partition in self.run(self.select({name: columns})))

        self.source.verify()
        return scan_batches(compute_batches, schema)

    def run_with_side_outputs(
        self, job: Job[R], names: Collection[str]
    ) -> Iterator[tuple[R, Partition]]:
        job = self.absorb_steps(job)
        function = job.function

        def run_partition(partition: Partition) -> tuple[R, Partition]:
            return function(partition), {name: partition[name] for name in names}

        return self.source.map(
            run_partition, {**job.projection, **dict.fromkeys(names, ())}, self.resources
        )

    def run_with_present(
        self, job: Job[R], known: datetime | None
    ) -> tuple[list[R], datetime | None]:
        """Return all results and the present. Unless it is `known`, the same pass computes it."""
        if known or not self.source.has_side_outputs:
            return [*self.run(job)], known or self.source.find_present(self.resources)
        results, side_outputs = zip(*self.run_with_side_outputs(job, [LATEST_TIMES]), strict=True)
        return [*results], self.source.combine_present(side_outputs)

    def build_lazy_frames(self, projection: Projection) -> dict[str, pl.LazyFrame] | None:
        """Return `projection` of the whole log as plain Polars plans, if its source has any."""
        stages, projection = self._bind_stages(projection)
        frames = self.source.build_lazy_frames(projection)
        if frames is None:
            return None
        for bound in stages:
            schemas = bound.stage.schemas
            widened = LogFrames(schemas, partial(_widen_lazy, dict(frames), schemas))
            frames |= bound.transform(widened)
        return frames

    def _bind_stages(self, projection: Projection) -> tuple[list[BoundStage], Projection]:
        """Return the stages that `projection` depends on, and the columns that the first reads."""
        stages, bound_stages = [*self.stages], list[BoundStage]()
        if any(stage.step.filters_cases for stage in stages):
            stages.append(Stage(Step(_drop_filtered_cases), self.schemas))
        for stage in reversed(stages):
            bound, replaced = BoundStage(stage, projection), dict[str, pl.LazyFrame]()

            def transform(
                frames: LogFrames,
                bound: BoundStage = bound,
                replaced: dict[str, pl.LazyFrame] = replaced,
            ) -> Collection[pl.LazyFrame]:
                replaced.update(bound.transform(frames))
                return replaced.values()

            read = _find_projection(stage.schemas, transform)
            if not replaced:
                continue
            passed = {name: columns for name, columns in projection.items() if name not in replaced}
            projection = _order_columns(stage.schemas, read, passed)
            bound_stages.insert(0, bound)
        return bound_stages, _order_columns(self.source.schemas, projection)


class SinglePartitionSource(PartitionSource):
    """All cases of a pipeline as one partition, for a step that compares cases with each other."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.schemas = pipeline, pipeline.schemas

    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        projection = {CASES: [CASE_INDEX], **projection}
        pipeline, offset, partitions = replace(self.pipeline, resources=resources), 0, []
        for partition in pipeline.run(pipeline.select(projection)):
            partitions.append(
                {n: rows.with_columns(case_index + offset) for n, rows in partition.items()}
            )
            offset = (
                partitions[-1][CASES][CASE_INDEX][-1] + 1 if partition[CASES].height else offset
            )
        yield task({name: pl.concat(each[name] for each in partitions) for name in projection})

    def build_lazy_frames(self, projection: Projection) -> dict[str, pl.LazyFrame] | None:
        return self.pipeline.build_lazy_frames(projection)

    def find_present(self, resources: Resources) -> datetime | None:
        return self.pipeline.source.find_present(resources)


def _drop_filtered_cases(frames: LogFrames, projection: Projection | None) -> LogFrames:
    """Case filters narrow only the case frame. This applies them all to the other frames."""
    kept = frames.cases.select(CASE_INDEX) if {*(projection or frames)} - {CASES} else None
    return frames.with_frames(
        {
            name: join_by_case(frames[name], kept, "inner")
            for name in projection or frames
            if name != CASES and kept is not None
        }
    )


def _find_projection(
    schemas: Schemas, build_plans: Callable[[LogFrames], Collection[pl.LazyFrame]]
) -> dict[str, list[str]]:
    recorder = ColumnRecorder()
    frames = LogFrames(schemas, lambda name: recorder.create_frame(name, schemas[name]))
    recorder.run(lambda: build_plans(frames))
    if recorder.is_incomplete:
        return _order_columns(schemas, schemas)
    return _order_columns(schemas, recorder.columns)


def _order_columns(
    schemas: Schemas, *projections: Mapping[str, Collection[str]]
) -> dict[str, list[str]]:
    """Return the union of `projections`, with `CASE_INDEX`, in the order of `schemas`."""
    union: dict[str, set[str]] = {}
    for projection in projections:
        for name, columns in projection.items():
            union.setdefault(name, {CASE_INDEX}).update(columns)
    return {
        name: [c for c in schemas[name] if c in union[name]] for name in schemas if name in union
    }


def _widen_lazy(frames: Mapping[str, pl.LazyFrame], schemas: Schemas, name: str) -> pl.LazyFrame:
    schema = schemas[name]
    if name not in frames:
        return schema.to_frame().lazy()
    return frames[name].match_to_schema(schema, missing_columns="insert", extra_columns="ignore")


def _run_stages(
    stages: Sequence[BoundStage], projection: Projection, partition: Partition
) -> Partition:
    partition = project(projection, partition)
    for bound in stages:
        plans = bound.transform(to_log_frames(partition, bound.stage.schemas))
        partition |= {name: plan.collect(engine="in-memory") for name, plan in plans.items()}
        partition = project(bound.projection, partition)
    return partition


def _collect_outputs(
    build_outputs: BuildOutputs, schemas: Schemas, partition: Partition
) -> Partition:
    plans = build_outputs(to_log_frames(partition, schemas))
    return {name: plan.collect(engine="in-memory") for name, plan in plans.items()}

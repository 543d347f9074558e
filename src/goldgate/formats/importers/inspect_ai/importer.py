"""Makes a recording of a log, with Inspect's scores as its labels."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from goldgate.core.limits import YAML_NODES
from goldgate.core.shapes import Positive, convert
from goldgate.core.text import format_names, pluralize
from goldgate.formats.importers.base import Conversion, Options
from goldgate.formats.importers.inspect_ai.log import Samples, is_log, open_log
from goldgate.formats.importers.inspect_ai.sample import Sample, case_of, list_rest, trace_of
from goldgate.formats.importers.inspect_ai.scores import flat_scores, label_of, on_other_scales
from goldgate.formats.importers.leftovers import Leftovers, not_recorded, remember_keys
from goldgate.formats.importers.source import Source
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, suggest
from goldgate.records.trace import Trace

Epochs = dict[str, dict[int, tuple[str, Trace]]]  # by case and epoch, each trace with its place

_OF_THE_RUN = "it describes how Inspect ran, and a recording runs nothing"
_BOOKKEEPING = ("version", "stats", "reductions", "invalidated", "error")


class _Dataset(msgspec.Struct):
    sample_ids: list[int | str] | None = None


class _Config(msgspec.Struct):
    epochs: Positive | None = None
    epochs_reducer: list[str] | None = None


class _Spec(msgspec.Struct):
    task: str
    model: str
    dataset: _Dataset
    config: _Config


class _Score(msgspec.Struct):
    name: str
    metrics: dict[str, dict[str, Any]] = {}


class _Results(msgspec.Struct):
    scores: list[_Score] = []


class _Header(msgspec.Struct):
    eval: _Spec
    status: str = "started"
    results: _Results | None = None


class InspectAi:
    description = "an Inspect AI log, as .eval or .json"
    options = ("scorer",)

    def detect(self, source: Source) -> bool:
        return is_log(source)

    def convert(self, source: Source, options: Options) -> Conversion:
        left = Leftovers(source)
        with open_log(source) as (record, samples):
            remember_keys(record)
            header = convert(record, _Header)
            cases, epochs = _read_samples(samples, source, left)
            scorers = _add_labels(epochs, options.scorer, source, left)
            _fill_gaps(cases, epochs, header, source, left)
        _list_settings(record, header, source, left)
        traces = [trials[epoch][1] for trials in epochs.values() for epoch in sorted(trials)]
        return left.close(
            Conversion(
                cases=list(cases.values()),
                traces=traces,
                graders=["label"],
                comments={"graders": "Takes Inspect's verdict as the grade: a full score passes."},
                notes=list(_notes(header, scorers, traces)),
            )
        )


def _read_samples(
    samples: Samples, source: Source, left: Leftovers
) -> tuple[dict[str, Case], Epochs]:
    cases: dict[str, Case] = {}
    epochs: Epochs = defaultdict(dict)
    for place, record in samples:
        try:
            sample = convert(record, Sample)
            if sample.epoch in epochs[str(sample.id)]:
                cause = f"epoch {sample.epoch} of sample {sample.id} is there twice"
                raise BadInput(cause, remedy="Use the log as Inspect wrote it.")
        except BadInput as error:
            error.place = place
            raise
        where = f"{source.label}, {place}"
        case = cases.setdefault(str(sample.id), case_of(sample, where, left))
        epochs[case.id][sample.epoch] = where, trace_of(sample, where, left)
        list_rest(record, where, left)
    if not cases:
        remedy = "Run the task to its end, and without --no-log-samples."
        raise BadInput("the log holds no samples", remedy=remedy)
    return cases, epochs


def _add_labels(epochs: Epochs, chosen: str | None, source: Source, left: Leftovers) -> list[str]:
    """Returns the scores that count."""
    scored = [
        (where, trace, flat_scores(trace.metadata["scores"]))
        for trials in epochs.values()
        for where, trace in trials.values()
        if trace.error is None
    ]
    known = list(dict.fromkeys(name for _, _, values in scored for name in values))
    used = [name for name in known if chosen in (None, name, name.partition(".")[0])]
    if chosen is not None and not used:
        raise BadInput(f"the log has no scorer '{chosen}'", remedy=suggest(chosen, known))
    for name in known:
        if name not in used:
            left.add(source.label, f"the scorer '{name}'", "--scorer names another")
    unscaled = on_other_scales(values for _, _, values in scored)
    for where, trace, values in scored:
        trace.label = label_of({name: values.get(name) for name in used}, unscaled, where, left)
    return used


def _fill_gaps(
    cases: dict[str, Case], epochs: Epochs, header: _Header, source: Source, left: Leftovers
) -> None:
    """A run that stopped early must not look like a smaller one that finished."""
    ids, planned = header.eval.dataset.sample_ids or list(cases), header.eval.config.epochs or 1
    if header.status != "success" and not header.eval.dataset.sample_ids:
        ids = [*ids, "samples not run"]  # older logs do not say which were planned
    if len(ids) * planned > YAML_NODES.value:
        raise YAML_NODES.exceeded("the number of samples times epochs")
    for case_id in map(str, ids):
        cases.setdefault(case_id, Case(id=case_id))
        for epoch in range(1, planned + 1):
            if epoch not in epochs[case_id]:
                where = f"{source.label}, sample {case_id}, epoch {epoch}"
                left.add(where, "a planned sample", "the log lacks it, so it is ungraded")
                epochs[case_id][epoch] = where, not_recorded(case_id, "the log lacks this sample")


def _list_settings(
    record: dict[str, Any], header: _Header, source: Source, left: Leftovers
) -> None:
    for reducer in header.eval.config.epochs_reducer or ():
        if reducer != "mean":
            where = source.where("eval", "config", "epochs_reducer")
            left.add(where, f"the reducer '{reducer}'", "accuracy takes the mean of the repeats")
    for key in ("eval", "plan"):
        left.add(source.where(key), "the task's solver, scorer and model settings", _OF_THE_RUN)
    if header.results:
        why = "goldgate works out its own from the samples"
        left.add(source.where("results"), "Inspect's metrics", why)
    left.rest(source.label, record, (*_Header.__struct_fields__, "plan", *_BOOKKEEPING))


def _notes(header: _Header, scorers: list[str], traces: list[Trace]) -> Iterator[str]:
    yield f"The task is {header.eval.task}, on {header.eval.model}. Epochs are repeats."
    if header.status != "success":
        yield f"The run did not finish (status: {header.status}). What it missed is ungraded."
    if not scorers:
        yield "No sample has a score, so none can pass. Score the log, or choose other graders."
    elif len(scorers) > 1:
        yield (
            f"A trial passes only with a full score from each of {format_names(scorers)}; see "
            "--scorer."
        )
    for score in header.results.scores if header.results else ():
        for name, metric in score.metrics.items():
            if name in ("accuracy", "mean") and isinstance(value := metric.get("value"), float):
                yield f"Inspect's own {name} by {score.name}: {value:.4g}."
    if errors := sum(trace.error is not None and not trace.failure for trace in traces):
        yield (
            f"{pluralize(errors, 'sample')} ended in an error. That counts against accuracy here, "
            "whereas Inspect leaves it out."
        )

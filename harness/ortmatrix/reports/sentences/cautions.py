"""Each caution in words: when it applies, and what then happens."""

from ortmatrix.evidence.deployment import Package
from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.runtime import fields_of
from ortmatrix.evidence.session import EXACT_PRODUCTS
from ortmatrix.judge.costs import cheaper_release, cost_of
from ortmatrix.judge.judgement import Caution, Judgement, Row
from ortmatrix.judge.rows import JudgedRow, Part
from ortmatrix.reports.matrix.row import CautionResult
from ortmatrix.reports.sentences.findings import run_failure
from ortmatrix.reports.sentences.reasons import difference_text, on_shapes
from ortmatrix.reports.sentences.session_advice import session_advice
from ortmatrix.wording import count, figure, listing, percent, shapes_text, statement


def caution_result(
    caution: Caution, row: JudgedRow, judgement: Judgement[Row] | None
) -> CautionResult:
    if judgement and caution.kind in ("slower", "memory", "leak"):
        when, summary = _on_cost(caution, row, judgement)
    else:
        part = next(part for part in row.parts if caution in part.cautions)
        when, summary = _on_model(caution, part, row.deployment.package)
    if caution.model:
        summary = f"{caution.model}: {summary}"
    return CautionResult(**fields_of(caution, Caution), when=when, summary=summary)


def _on_model(caution: Caution, part: Part, package: Package) -> tuple[str, str]:
    match caution.kind:
        case "cpu" if caution.size:
            return "the CPU has AVX2 without VNNI", (
                "Products of uint8 and int8 overflow (saturate) on such a CPU, which moves the "
                f"outputs by {percent(caution.size)}. Other CPUs give the exact answer, and so "
                f"does a copy from `ortmatrix fix`. Or {session_advice(EXACT_PRODUCTS, package)}."
            )
        case "cpu":
            return "it runs on another kind of CPU", (
                "The file was saved after optimisation, and has NCHWc operators. Their layout fits "
                "only CPUs like the one that saved it; on others it can fail or give wrong "
                "answers. Ship the original, or save it at the optimisation level 'extended'."
            )
        case "frozen_axis":
            axis = next(axis for axis in part.run.setup.frozen if axis.name == caution.subject)
            return f"{axis.name} is not {axis.size}", (
                f"The model declares {axis.name} as open, but runs only at size {axis.size}. It "
                f"failed at {listing(map(str, axis.refused))}. Export it again with that axis "
                f"dynamic throughout, or declare the axis as {axis.size}."
            )
        case "non_finite":
            return _on_nan(part)
        case "drift":
            return "you need exact values", _on_drift(part)
    return _on_edge(caution, part)


def _on_nan(part: Part) -> tuple[str, str]:
    run = part.judgement.nan_run
    assert run
    sample, names = part.run.samples[run.sample], listing(f"'{name}'" for name in run.with_nan)
    which = f"call {sample.call}" if sample.call else f"sample {run.sample}"
    return sample.edge or f"it runs on {which} ({shapes_text(sample.shapes)})", (
        f"Output {names} holds NaN, though no input does. If real inputs can be like these, guard "
        "the model against it. If not, scan with real ones: --inputs FILE."
    )


def _on_drift(part: Part) -> str:
    drifts = part.judgement.drifts
    name, more = max(drifts, key=drifts.__getitem__), len(drifts) - 1
    which = f"'{name}'" + (f" (and {count(more, 'more output')})" if more else "")
    rule = part.run.setup.rules.of(name)
    passes = (
        "Its limits allow" if rule.limits_replace else f"Its tolerance, {rule.tolerance:g}, allows"
    )
    return (
        f"Output {which} differs from the baseline by {drifts[name]:.2g} on a typical "
        f"sample (relative L2). {passes} that, but another release or optimisation level comes "
        "much closer to the baseline. The pin admits these releases: exclude them if it matters."
    )


def _on_edge(caution: Caution, part: Part) -> tuple[str, str]:
    run = next(run for run in part.judgement.edges if run.sample == caution.sample)
    sample = part.run.samples[run.sample]
    if wrong := None if run.outcome.failed else part.judgement.fault_on(run):
        summary = difference_text(wrong, is_edge=True) + on_shapes(sample.shapes)
        if sample.is_refused_by_baseline:
            summary = f"the baseline refuses such inputs. This runtime takes them, and {summary}"
    else:
        summary = run_failure(part, run.sample).summary
    when = sample.edge or f"the inputs are as small as {shapes_text(sample.shapes)}"
    return when, statement(summary)


def _on_cost(caution: Caution, row: Row, judgement: Judgement[Row]) -> tuple[str, str]:
    cost, shapes = cost_of(row, caution.model), judgement.measurement_of(row).timed_on
    assert cost
    if caution.kind == "leak":
        growth = f"{figure(cost.growth_kb or 0)} kB in every {cost.growth_runs:,} runs"
        return "it serves many requests", f"Memory keeps growing, by {growth}."
    other = cheaper_release(row, judgement, caution.subject, caution.model)
    assert other
    if caution.subject == "load":
        ours, theirs = figure(cost.load_ms), figure(other.cost.load_ms)
        return "it loads", f"{ours} ms to load, against {theirs} on {other.id}."
    if caution.subject == "run":
        return when_timed(shapes), slower_text(cost, other.cost, other.id)
    return when_timed(shapes), (
        f"{cost.peak_mb:,.0f} MB reserved or resident, against "
        f"{other.cost.peak_mb:,.0f} on {other.id}."
    )


def slower_text(cost: Cost, than: Cost, name: str) -> str:
    return (
        f"{figure(cost.run_ms / than.run_ms)} times as slow as {name}: {figure(cost.run_ms)} ms "
        f"a run, against {figure(than.run_ms)}."
    )


def when_timed(shapes: str | None) -> str:
    return f"it runs on inputs of shape {shapes}" if shapes else "it runs"

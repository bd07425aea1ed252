"""Asking one other release whether it agrees with a default baseline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ortmatrix.collect.baseline.candidates import STEADY, Candidates
from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.collect.experiments.onnx_reference import ask_onnx_reference
from ortmatrix.collect.experiments.slicing import smallest_part
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.observation import Observation
from ortmatrix.collect.tester import ModelTest
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.measurement import Side, Witness
from ortmatrix.evidence.session import EXACT_PRODUCTS
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.baselines import disputes
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.runtimes.probing.values import Sample

# Of a program's runs, which each keep their own calls.
_MOST_SETS_OF_SAMPLES = 3


def witness_for(tests: Sequence[ModelTest], candidates: Candidates) -> Witness:
    """Return what the witness says of the baseline of one model's tests."""
    ran = [test for test in tests if test.observation.judgement.level in ("runs", "agrees")]
    # Where a runtime differs, the witness is likeliest to disagree too.
    ran.sort(key=lambda test: test.observation.judgement.works)
    measurers = {test.observation.trial.samples: test.tester.measurer for test in reversed(ran)}
    found = Witness()
    for measurer in list(reversed(measurers.values()))[:_MOST_SETS_OF_SAMPLES]:
        if disputes(found := _witness(measurer, candidates)):
            break
    return found


def _witness(measurer: Measurer, candidates: Candidates) -> Witness:
    baseline = measurer.baseline
    assert baseline and baseline.reference
    reference = baseline.reference
    own, samples = reference.environment, baseline.ordinary
    # The user's own values settle the outputs that they cover.
    outputs = tuple(
        n for n in measurer.outputs if not any(n in one.names() for one in baseline.expected)
    )
    measurer = replace(
        measurer, baseline=replace(baseline, expected=(), inner=None), outputs=outputs
    )
    settings = own.session.as_dict() | STEADY
    # The option for exact products works through an optimiser.
    if not EXACT_PRODUCTS.items() <= settings.items():
        settings["optimization"] = "off"
    for environment in candidates.for_witness(own.build.version):
        with suppress(UnavailableError):
            seen = measurer.measure(environment.with_session(settings), baseline.trial(samples))
            if not seen.judgement.run.ok:
                continue
            is_newer = release_order(environment.build.version) > release_order(own.build.version)
            witness = Witness(version=environment.build.version, is_newer=is_newer)
            if seen.judgement.reason != "differs":
                return witness
            wrong = seen.judgement.wrong_outputs
            witness = replace(witness, differs_in=tuple(one.cell.output for one in wrong))
            if not reference.is_unoptimised and _gives_the_same(
                own.with_session(settings), seen, measurer
            ):
                return replace(witness, is_optimiser_at_fault=True)
            side = _side_of_onnx_reference(seen, samples[wrong[0].cell.sample], measurer)
            return replace(witness, reference_agrees_with=side)
    return Witness()


def _gives_the_same(environment: Environment, witness: Observation, measurer: Measurer) -> bool:
    outputs = measurer.prober.ask(environment, witness.trial).outputs
    return bool(outputs) and agree(witness.ordinary_outputs, outputs or (), measurer.rules)


def _side_of_onnx_reference(
    witness: Observation, sample: Sample, measurer: Measurer
) -> Side | None:
    """Ask it of the whole model if that is light, and else of the first nodes that diverge."""
    model, baseline, prober = measurer.model, measurer.baseline, measurer.prober
    assert baseline and baseline.reference
    if model.is_ort_format:
        return None
    runtime, reference = (
        Experimenter(model, environment, prober)
        for environment in (witness.environment, baseline.reference.environment)
    )
    fault = FaultCheck.seen_in(witness.answer, witness.judgement, measurer, runtime, reference)
    if baseline.work <= LIGHT / 5:
        side = ask_onnx_reference(model.proto, sample.values, None, fault).side
        if side in ("baseline", "runtime"):
            return side
    part = smallest_part(without_local_functions(model.proto), sample.values, fault)
    return (
        ask_onnx_reference(part.proto, part.inputs, None, fault).side
        if part and part.inputs
        else None
    )

"""Search for the smallest change that makes a model work on every runtime of its targets.

A refused import or IR version is dropped or lowered. An operator that the older opset lacks is
expanded, converted, or replaced by an equal of our own. A missing kernel gets a wider type. A
faulty fusion gets a node that passes the value on unchanged. A buffer that is reused wrongly loses
its shape hints. Each change is exact, or differs by rounding alone, unless its step names a loss.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from onnx import ModelProto

from ortmatrix.collect.experiments.experimenter import Experimenter, known_types
from ortmatrix.collect.experiments.fault import FaultCheck, signature
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.evidence.session import Setting
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.model.graph import opsets_of
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import embed
from ortmatrix.runtimes.probing.protocol import Answer
from ortmatrix.tools.fix.faulty_patterns import PatternBreaker
from ortmatrix.tools.fix.refused_nodes import replace_refused_nodes
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.tools.fix.rewrites.ir_version import lower_ir_version
from ortmatrix.tools.fix.rewrites.opset import lower_opset
from ortmatrix.tools.fix.rewrites.shape_hints import drop_shape_hints, rename_shared_axes
from ortmatrix.tools.fix.rewrites.unsigned_weights import shift_weights
from ortmatrix.tools.fix.rewrites.unused import drop_unused_imports, drop_unused_weights
from ortmatrix.tools.fix.rewrites.zip_map import drop_zip_maps, expecting_tensors

_MOST_ROUNDS = 20


@dataclass
class Candidate:
    proto: ModelProto
    # What compares the copy with the original.
    measurer: Measurer
    steps: list[Step] = field(default_factory=list)
    # Why no rewrite could go further.
    obstacle: str = ""
    # If the original ran nowhere: how many leading steps made it run. `measurer` holds that model.
    first_steps: int = 0


@dataclass(frozen=True)
class _Problem:
    runtime: Experimenter
    found: ModelJudgement
    # Holds only the run that decided the verdict.
    answer: Answer


class Search:
    """Lowers opsets and IR version to what the runtimes support, then fixes one fault at a time."""

    def __init__(
        self, runtimes: Sequence[Experimenter], reference: Experimenter | None, start: Candidate
    ) -> None:
        self._runtimes, self._reference, self._model = runtimes, reference, runtimes[0].model
        self._candidate = start
        self._breaker = PatternBreaker()
        # The baseline can also miss the user's expected outputs, even if the rewrite is correct.
        self._has_expected = bool(start.measurer.baseline and start.measurer.baseline.expected)

    def run(self, *, for_exact_products: bool, for_tensors: bool) -> Candidate:
        candidate = self._candidate
        try:
            candidate.steps += shift_weights(candidate.proto) if for_exact_products else []
            candidate.steps += self._drop_zip_maps() if for_tensors else []
            self._lower_versions()
            for _ in range(_MOST_ROUNDS):
                drop_unused_weights(candidate.proto)
                problem = next(filter(None, map(self._problem_on, self._runtimes)), None)
                steps = next(filter(None, self._rewrites_for(problem)), None) if problem else None
                if not steps:
                    break
                candidate.steps += steps
        except CannotRewriteError as error:
            candidate.obstacle = str(error)
        drop_unused_weights(candidate.proto)
        needs_one_file = not all(runtime.reads_external_weights for runtime in self._runtimes)
        if self._model.weight_files and needs_one_file and self._model.total_bytes < MAX_FILE_BYTES:
            embed(candidate.proto)
            candidate.steps.append(
                Step("Moved the weights into the file: the target reads no other.")
            )
        return candidate

    def _drop_zip_maps(self) -> list[Step]:
        candidate, prober = self._candidate, self._runtimes[0].prober
        candidate.measurer = expecting_tensors(candidate.measurer, self._model, prober)
        return drop_zip_maps(candidate.proto)

    def _lower_versions(self) -> None:
        proto, steps = self._candidate.proto, self._candidate.steps
        ceilings = [runtime.ceilings for runtime in self._runtimes]
        refused = sorted({domain for ceiling in ceilings for domain in ceiling.opsets})
        steps += drop_unused_imports(proto, refused)
        for domain in [domain for domain in refused if domain in opsets_of(proto)]:
            highest = min(one.opsets[domain] for one in ceilings if domain in one.opsets)
            steps += lower_opset(
                proto, domain, highest, partial(known_types, reference=self._reference)
            )
        drop_unused_weights(proto)  # Their types can need a newer IR.
        if ir_versions := [ceiling.ir_version for ceiling in ceilings if ceiling.ir_version]:
            steps += lower_ir_version(proto, min(ir_versions))

    def _problem_on(self, runtime: Experimenter) -> _Problem | None:
        measurer, environment = self._candidate.measurer, runtime.environment
        trial = measurer.trial(runtime.stage(self._candidate.proto), environment, thorough=True)
        trial = replace(trial, samples=tuple(s for s in trial.samples if s.edge is None))
        seen = measurer.measure(environment, trial, runtime.prober, self._candidate.proto)
        found, answer = seen.judgement, seen.answer
        if found.works or found.verdict == "unavailable":
            return None
        runs = (answer.runs[found.deciding_run.sample],) if found.deciding_run else ()
        return _Problem(runtime, found, replace(answer, runs=runs))

    def _rewrites_for(self, problem: _Problem) -> Iterator[list[Step]]:
        """Try each rewrite that the problem calls for, and yield its steps."""
        candidate, runtime, answer = self._candidate, problem.runtime, problem.answer
        proto = candidate.proto
        op = runtime.symptom(answer, proto).op if answer.failure else None
        if not answer.load.ok:
            if not runtime.unoptimised().load([proto])[0].load.ok:
                yield replace_refused_nodes(proto, op, self._runtimes, self._reference)
        elif op == "ZipMap":
            yield self._drop_zip_maps()
        elif self._is_cured_without_reuse(problem):
            yield rename_shared_axes(proto, self._shapes(problem)) + drop_shape_hints(proto)
        self._require_correct_rewrites(problem)
        if problem.found.reason != "idle_provider" and not self._is_a_race(problem):
            yield self._break_pattern(problem)

    def _require_correct_rewrites(self, problem: _Problem) -> None:
        """Raise if our rewrite broke the model: the copy fails the same way on the baseline."""
        has_new_nodes = any(
            step.changes for step in self._candidate.steps[self._candidate.first_steps :]
        )
        other = self._problem_on(self._reference) if self._reference and has_new_nodes else None
        if other and other.found.reason == problem.found.reason and not self._has_expected:
            raise CannotRewriteError(
                "our own rewrite is at fault, since the copy goes wrong on the baseline too"
            )

    def _is_cured_without_reuse(self, problem: _Problem) -> bool:
        """Whether turning memory reuse off removes the fault, or reveals a different one."""
        if not problem.runtime.environment.launcher.takes_paths:  # JavaScript has no such option.
            return problem.found.reason == "unstable" or problem.answer.failure is not None
        other = self._problem_with(problem, {"mem_reuse": False})
        return other is None or _symptom(other) != _symptom(problem)

    def _is_a_race(self, problem: _Problem) -> bool:
        """Whether the fault disappears on a single thread.

        No rewrite fixes a race, but any rewrite could appear to fix it by chance.
        """
        return problem.found.reason == "unstable" and not self._problem_with(
            problem, {"threads": 1}
        )

    def _problem_with(self, problem: _Problem, settings: dict[str, Setting]) -> _Problem | None:
        environment = problem.runtime.environment.with_session(settings)
        return self._problem_on(replace(problem.runtime, environment=environment))

    def _shapes(self, problem: _Problem) -> dict[str, tuple[int, ...]]:
        baseline, result = self._candidate.measurer.baseline, problem.found.deciding_run
        if baseline is None or result is None:
            return {}
        sample = baseline.samples[result.sample]
        outputs = baseline.outputs_for(sample)
        return sample.values.shapes() | (outputs.shapes() if outputs else {})

    def _break_pattern(self, problem: _Problem) -> list[Step]:
        measurer, result = self._candidate.measurer, problem.found.deciding_run
        assert measurer.baseline
        fault = FaultCheck.seen_in(
            problem.answer, problem.found, measurer, problem.runtime, self._reference
        )
        inputs = measurer.baseline.samples[result.sample].values if result else None
        return self._breaker.break_up(self._candidate.proto, inputs, fault)


def _symptom(problem: _Problem) -> Hashable:
    return problem.found.reason, signature(problem.answer)

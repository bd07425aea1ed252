"""The answers of `modelmeta`."""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from onnx import ModelProto

from ortmatrix.cli.parser import DEFAULT_OUT
from ortmatrix.collect.measure.hand_over import hand_over, runtime_inputs
from ortmatrix.collect.measure.sweep import HAND_OVER_MAX_OPSET, Sweeper
from ortmatrix.collect.samples.signature import graph_from_ports
from ortmatrix.errors import OrtmatrixError, UnsafeWeightsError
from ortmatrix.evidence.deployment import CPU
from ortmatrix.evidence.hand_over import opset_range
from ortmatrix.evidence.model_run import Sweep
from ortmatrix.evidence.table import Outcome
from ortmatrix.model.checking import check
from ortmatrix.model.facts import node_types, required_inputs, value_info
from ortmatrix.model.graph import initializer_names, opsets_of, text_of
from ortmatrix.model.model import Model, open_model
from ortmatrix.model.reading import read_graph
from ortmatrix.model.writing import write_stamp
from ortmatrix.reports.folder import folder_names, write_reports
from ortmatrix.reports.formats.hand_over import render_hand_over
from ortmatrix.runtimes.environments import Environments, open_environments
from ortmatrix.runtimes.probing.model_file import ModelFile, original_file
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT, Prober, Slots
from ortmatrix.runtimes.probing.process import WrongCpuError
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Trial
from ortmatrix.runtimes.selectors import PRIMARY, select_one
from ortmatrix.workspace.destinations import require_writable
from ortmatrix.workspace.machine import default_jobs


def answer(arguments: argparse.Namespace) -> object:
    with open_environments() as environments:
        question = _Question(arguments, arguments.model, environments)
        return getattr(question, arguments.command)()


@dataclass(frozen=True)
class _Question:
    """One call of `modelmeta`. Each public method is a command."""

    arguments: argparse.Namespace
    path: Path
    environments: Environments

    def info(self) -> object:
        proto = read_graph(self.path)
        loaded = self._load()
        graph = proto.graph if proto else graph_from_ports(loaded)
        filled = set(map(text_of, initializer_names(graph)))
        return {
            "ir_version": proto.ir_version if proto else None,
            "producer_name": text_of(proto.producer_name) if proto else "",
            "opsets": {text_of(d): v for d, v in opsets_of(proto or ModelProto()).items()},
            "inputs": [value_info(value) for value in required_inputs(graph)],
            "outputs": [value_info(value) for value in graph.output],
            "initializers": sorted(filled),
            "nodes": node_types(graph),
            "input_overrides": sorted(filled & {text_of(value.name) for value in graph.input}),
            "runtime_inputs": runtime_inputs(loaded),
        }

    def check(self) -> object:
        return check(self.path, self.environments.workspace)

    def load(self) -> object:
        outcome = self._load().load
        status = "ok" if outcome.ok else "error"
        return {"load": status, "error_type": outcome.error_type, "message": outcome.message}

    def stamp(self) -> object:
        opset, ir_version, out = self.arguments.opset, self.arguments.ir_version, self.arguments.out
        self._model.require_graph("stamp")
        write_stamp(self._model, opset, ir_version, Path(out), self.environments.workspace)
        nodes = node_types(self._model.proto.graph)
        return {"out": out, "opset": opset, "ir_version": ir_version, "nodes": nodes}

    def scan(self) -> object:
        self._model.require_graph("stamp")
        return opset_range(self._sweep())

    def report(self) -> object:
        model = self._model
        folder = self.arguments.out or DEFAULT_OUT / folder_names([self.path])[0]
        require_writable(folder)
        sweep = None if model.is_ort_format else self._sweep()
        facts = hand_over(
            model, self._environment, self._load(), sweep, self.environments.workspace
        )
        write_reports(folder, render_hand_over(facts))
        return facts.report

    @cached_property
    def _model(self) -> Model:
        return open_model(self.path, self.environments.workspace)

    @cached_property
    def _environment(self) -> Environment:
        selector = self.arguments.runtime
        runtime = select_one(selector, self.environments.catalogue) if selector else PRIMARY
        return self.environments.prepare(replace(runtime, provider=CPU))

    @cached_property
    def _prober(self) -> Prober:
        jobs = default_jobs(self._model.total_bytes) if "max_opset" in self.arguments else 1
        timeout = self.arguments.timeout or DEFAULT_TIMEOUT
        return Prober(self.environments.pool, Slots(jobs), timeout=timeout)

    def _load(self) -> Answer:
        try:
            file = original_file(self._model)
        except UnsafeWeightsError as error:  # Some releases would read that file.
            refusal = Outcome(status="error", error_type=type(error).__name__, message=str(error))
            return Answer(load=refusal)
        except (OrtmatrixError, OSError) as error:  # The runtime's word on it is the answer.
            if not self._environment.launcher.takes_paths:
                return Answer(load=Outcome(status="error", error_type="Error", message=str(error)))
            file = ModelFile(path=self.path.absolute(), digest="unusable")
        try:
            return self._prober.ask(self._environment, Trial(model=file))
        except WrongCpuError as error:
            return Answer(load=error.outcome)

    def _sweep(self) -> Sweep:
        return Sweeper(self._model, self._prober).sweep(
            self._environment,
            ir_version=self._model.proto.ir_version,
            max_opset=self.arguments.max_opset or HAND_OVER_MAX_OPSET,
            lanes=self._prober.jobs,
        )

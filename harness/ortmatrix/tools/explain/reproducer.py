"""A small model, its data and a script, ready to attach to a bug report."""

import os
from dataclasses import replace
from pathlib import Path

from ortmatrix.collect.from_model import Scan
from ortmatrix.collect.samples.data_files import saved_suffix, write_samples
from ortmatrix.model.facts import required_inputs
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.explain.bisection import Bisection
from ortmatrix.tools.explain.example import Checks, Example, as_example, example_of
from ortmatrix.tools.explain.investigation import Investigation
from ortmatrix.tools.explain.result import BugReport, Reproducer
from ortmatrix.tools.explain.script import (
    FIRST_LINE,
    FileNames,
    can_have_a_script,
    script_for,
    wrong_outputs,
)
from ortmatrix.wording import command_line, path_argument
from ortmatrix.workspace.destinations import is_same_file, place_for
from ortmatrix.workspace.files import starts_with, write_atomically, write_together


def write_reproducer(investigation: Investigation, scan: Scan, out: Path) -> BugReport | None:
    """Write the files that are seen to show the fault, and bisect the releases with them."""
    fault, workspace = investigation.fault(), scan.prepared.prober.workspace
    if (example := _example(investigation, scan)) is None:
        return None
    inputs = _place_for_data(out, f".inputs{saved_suffix(example.proto.graph.input)}", scan)
    expected = _place_for_data(out, ".expected.npz", scan)
    script = place_for(out.with_suffix(".py"), lambda old: starts_with(old, FIRST_LINE))
    tolerances = wrong_outputs(example, fault)
    (folder := workspace.new_path()).mkdir()
    files = [out]
    write_atomically(folder / out.name, example.proto.SerializeToString())
    if example.inputs is not None and (fault.needs_inputs or required_inputs(example.proto.graph)):
        write_samples([example.inputs], folder / inputs.name)
        files.append(inputs)
    if example.expected is not None and tolerances:
        right = {name: example.expected[name] for name in tolerances}
        write_samples([Values.write(workspace.new_path(), right)], folder / expected.name)
        files.append(expected)
    names = FileNames(model=out.name, inputs=inputs.name, expected=expected.name)
    write_atomically(folder / script.name, code := script_for(example, fault, names, tolerances))
    bisection = Bisection(
        folder / script.name, example.proto, fault.runtime, scan.collector.candidates
    )
    has_script = can_have_a_script(example, fault) and bisection.on_the_faulty.code != 0
    files += [script] if has_script else []
    write_together({path: folder / path.name for path in files})
    reproducer = Reproducer(
        model=str(out),
        inputs=str(inputs) if inputs in files else None,
        expected=str(expected) if expected in files else None,
        script=str(script) if has_script else None,
        nodes=len(example.proto.graph.node),
        holds_weights=example.holds_weights,
        holds_data=example.holds_data,
        command=_scan_command(investigation, scan, out, inputs if inputs in files else None),
    )
    if not has_script:
        return BugReport(reproducer=reproducer)
    with workspace.progress.if_slow("Looking for the releases at which the fault begins and ends"):
        releases = bisection.find_range()
    printed = bisection.on_the_faulty
    return BugReport(
        reproducer=reproducer,
        code=code,
        printed=printed.output.replace(f"{folder}{os.sep}", ""),
        exit_code=printed.code,
        releases=releases,
    )


def _example(investigation: Investigation, scan: Scan) -> Example | None:
    """Take the smallest part that shows the fault, or else the whole model."""
    fault, baseline, run = investigation.fault(), scan.measurer.baseline, investigation.run
    sample = baseline.samples[run.sample] if baseline and run else None
    is_users_data = bool(scan.prepared.options.inputs)
    whole = scan.prepared.model.proto, sample.values if sample else None
    checks = Checks.around(fault, *whole)
    for proto, inputs in filter(None, (investigation.smallest_to_reproduce(), whole)):
        if example := example_of(proto, inputs, checks, is_users_data=is_users_data):
            return example
    # The baseline has the fault too, so only the user's own outputs show it.
    if baseline and sample and sample.number < len(baseline.expected) and fault.failure is None:
        example = as_example(*whole, is_users_data)
        return example and replace(example, expected=baseline.expected[sample.number])
    return None


def _place_for_data(out: Path, ending: str, scan: Scan) -> Path:
    """The data of an earlier reproducer is replaced with it."""

    def is_ours(old: Path) -> bool:
        return out.exists() and not any(is_same_file(old, own) for own in scan.prepared.files)

    return place_for(out.with_name(out.stem + ending), is_ours)


def _scan_command(investigation: Investigation, scan: Scan, out: Path, inputs: Path | None) -> str:
    options, fault = scan.prepared.options, investigation.fault()
    flags = {"--runtime": investigation.row.id, "--provider": options.provider}
    if fault.failure is None:  # A part can have another default tolerance than the whole model.
        flags |= {"--baseline": options.baseline, "--tolerance": f"{fault.rules.other.tolerance:g}"}
    flags["--inputs"] = path_argument(str(inputs)) if inputs else None
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    return command_line(
        ["ortmatrix", "scan", path_argument(str(out)), *words, *options.session.flags()]
    )

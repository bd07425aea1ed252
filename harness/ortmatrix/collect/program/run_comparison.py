"""One run of a program beside the baseline's: each call's outputs, and the path."""

from ortmatrix.collect.program.call_log import CallLog, CallSequence
from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.comparison import CallComparison
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.probe_sessions import BaselineSessions
from ortmatrix.runtimes.probing.protocol import Reply
from ortmatrix.workspace.workspace import Workspace


class RunComparison:
    def __init__(self, log: CallLog, baseline: BaselineSessions, workspace: Workspace) -> None:
        self.baseline, self.sequence = baseline, CallSequence(log)
        self.models: dict[ProgramModel, CallComparison] = {}
        # Calls to models that ortmatrix cannot read.
        self.unreadable = 0
        # The last call on the baseline's path, and whether any output up to it was another.
        self.last_in_step: tuple[Call, Reply] | None = None
        self.had_other_outputs = False
        self._log, self._workspace = log, workspace

    def of(self, model: ProgramModel) -> CallComparison:
        if model not in self.models:
            assert model.prepared
            self.models[model] = CallComparison(model.prepared.rules, self._workspace)
        return self.models[model]

    def add(self, call: Call) -> None:
        self.sequence.add(call)
        if (prepared := call.model.prepared) is None:
            self.unreadable += 1
            return
        if prepared.is_random and call.reply.run.ok:
            theirs: Reply | None = call.reply  # Its kept calls are run again later, with one seed.
        else:
            theirs = self._log.answer_to(call) or self.baseline.answer_to(call)
        self.of(call.model).add(call, theirs)
        if self.sequence.unexpected is None:
            self.had_other_outputs |= theirs is None or theirs.outputs != call.reply.outputs
            if theirs:
                self.last_in_step = call, theirs

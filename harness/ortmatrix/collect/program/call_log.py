"""The baseline's run, on disk: the path that it took, and its answer to each call."""

import hashlib
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.discrete_inputs import discrete_inputs, input_differences
from ortmatrix.evidence.table import OK, Outcome
from ortmatrix.runtimes.probing.protocol import Reply

# Past these, an answer is known only by its hash, and is computed again if another one differs.
_MOST_BYTES, _MOST_BYTES_EACH = 2 << 30, 256 << 20
_MOST_EXACT_BYTES = 64 << 10
_TABLES = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE answers (call BLOB PRIMARY KEY, failure, seconds, hash, outputs);
    CREATE TABLE steps (model INT, number INT, step BLOB, exact BLOB);
    -- With other types than those of `steps`, a join of the two could not use this key.
    CREATE TABLE pending (
        run INT, step BLOB, number INT, times INT, PRIMARY KEY (run, step, number)
    ) WITHOUT ROWID;
    BEGIN;
"""


@dataclass(frozen=True)
class UnexpectedCall:
    """Where a run first left the baseline's path."""

    model: int
    # None where calls are missing.
    call: Call | None = None
    # The input that differs, with what this run and the baseline have there.
    input_difference: tuple[str, str, str] | None = None


class CallLog:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._database.executescript(_TABLES)
        self._lock = threading.Lock()
        self._bytes = self._runs = 0
        # By a model's role, the one main thread that calls it. 0 where threads or processes share
        # it, whose calls come in no order.
        self._callers: dict[int, int] = {}

    def add(self, call: Call) -> None:
        exact, reply = discrete_inputs(call.inputs), call.reply
        failure = msgspec.json.encode(reply.run) if reply.run.failed else None
        answer = _answer_key(call), failure, reply.seconds, _digest(reply.outputs)
        step = call.model.role, call.number, _step_key(call, exact)
        if len(exact) >= _MOST_EXACT_BYTES:
            exact = b""
        with self._lock:
            size = len(reply.outputs) + len(exact)
            has_room = size < _MOST_BYTES_EACH and self._bytes + size < _MOST_BYTES
            if has_room:
                self._bytes += size
            if self._callers.setdefault(call.model.role, call.caller) != call.caller:
                self._callers[call.model.role] = 0
            outputs = reply.outputs if has_room else None
            self._database.execute(
                "INSERT OR IGNORE INTO answers VALUES (?,?,?,?,?)", (*answer, outputs)
            )
            self._database.execute(
                "INSERT INTO steps VALUES (?,?,?,?)", (*step, exact if has_room else b"")
            )

    def answer_to(self, call: Call) -> Reply | None:
        """Return what the baseline gave for the very same inputs, if that is known."""
        key, ours = _answer_key(call), _digest(call.reply.outputs)
        query = """SELECT failure, seconds, hash = ?1, CASE WHEN hash != ?1 THEN outputs END
            FROM answers WHERE call = ?2"""
        with self._lock:
            found = self._database.execute(query, (ours, key)).fetchone()
        if found is None:
            return None
        failure, seconds, is_same, outputs = found
        if failure:
            return Reply(msgspec.json.decode(failure, type=Outcome))
        return Reply(OK, seconds, outputs or call.reply.outputs) if is_same or outputs else None

    def begin_run(self) -> int:
        """Return the number of a new run, which is to take each of the baseline's steps."""
        with self._lock:
            for model in (m for m, caller in self._callers.items() if not (caller or self._runs)):
                self._database.execute("UPDATE steps SET number = 0 WHERE model = ?", (model,))
            self._runs += 1
            query = "INSERT INTO pending SELECT ?, step, number, count(*) FROM steps GROUP BY 2, 3"
            self._database.execute(query, (self._runs,))
            return self._runs

    def match_call(self, run: int, call: Call) -> UnexpectedCall | None:
        """Tick a call off, or say how it departs from the baseline's next one."""
        exact = discrete_inputs(call.inputs)
        query = "UPDATE pending SET times = times - 1 WHERE (run, step, number) = (?,?,?) AND times"
        number = call.number if self._callers.get(call.model.role) else 0
        with self._lock:
            if self._database.execute(query, (run, _step_key(call, exact), number)).rowcount:
                return None
        _, expected = self._next_step(run, call.model.role) or (0, b"")
        return UnexpectedCall(
            call.model.role,
            call,
            next(input_differences(exact, expected), None) if expected else None,
        )

    def match_call_in_any_order(self, run: int, call: Call) -> None:
        query = """UPDATE pending SET times = times - 1 WHERE run = ?1 AND step = ?2 AND number =
            (SELECT number FROM pending WHERE run = ?1 AND step = ?2 AND times AND number >= ?3)"""
        step = _step_key(call, discrete_inputs(call.inputs))
        with self._lock:
            # Those before it are mostly taken, and would make each search longer than the last.
            if not self._database.execute(query, (run, step, call.number)).rowcount:
                self._database.execute(query, (run, step, 0))

    def models_left_in(self, run: int) -> list[int]:
        """Return the models to which the baseline made a call that this run has not."""
        query = """SELECT DISTINCT model FROM steps CROSS JOIN pending USING (step, number)
            WHERE run = ? AND times"""
        with self._lock:
            return [model for [model] in self._database.execute(query, (run,))]

    def end_run(self, run: int) -> UnexpectedCall | None:
        """Return the first of the baseline's calls that the run has not made."""
        found = self._next_step(run, None)
        with self._lock:
            self._database.execute("DELETE FROM pending WHERE run = ?", (run,))
        return UnexpectedCall(found[0]) if found else None

    def close(self) -> None:
        self._database.close()

    def _next_step(self, run: int, model: int | None) -> tuple[int, bytes] | None:
        query = """SELECT model, exact FROM steps CROSS JOIN pending USING (step, number)
            WHERE run = ?1 AND times AND (?2 IS NULL OR model = ?2) ORDER BY steps.rowid LIMIT 1"""
        with self._lock:
            found: tuple[int, bytes] | None = self._database.execute(query, (run, model)).fetchone()
            return found


def _answer_key(call: Call) -> bytes:
    return _digest(call.inputs, call.model.number, call.names, call.options)


def _step_key(call: Call, exact: bytes) -> bytes:
    return _digest(exact, call.model.role, call.names)


def _digest(content: bytes, *labels: object) -> bytes:
    digest = hashlib.sha256(msgspec.json.encode(labels))
    digest.update(content)
    return digest.digest()[:16]


class CallSequence:
    """Checks a later run's calls off against the baseline's."""

    def __init__(self, log: CallLog) -> None:
        self.unexpected: UnexpectedCall | None = None
        # The roles of the models with a call that only the baseline made. Known at the end.
        self.left_out: list[int] = []
        self._log, self._run = log, log.begin_run()

    def add(self, call: Call) -> None:
        if self.unexpected is None:
            self.unexpected = self._log.match_call(self._run, call)
        if self.unexpected:
            self._log.match_call_in_any_order(self._run, call)

    def end(self) -> UnexpectedCall | None:
        self.left_out = self._log.models_left_in(self._run)
        missing = self._log.end_run(self._run)
        self.unexpected = self.unexpected or missing
        return self.unexpected

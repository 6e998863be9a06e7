"""Checks programs against the oracle in each way that a daemon may run them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from harness import Client, Daemon, Refusal, Reply, is_typed, job_request, send_together
from oracle import NO_ANSWER, Oracle, Value
from oracle.values import is_float
from samples import Samples

OUTPUTS_IN_A_PROGRAM = 24
JOBS_AT_ONCE = 6
MAX_VALUES_AS_JSON = 500
FAILURES_SHOWN = 6
JOBS_BEFORE_FUSING = 10
# Compiling is most of the time that a GPU's tests take. The seed picks which cases get their own kernels.
CASES_FOR_EACH_COMPILED = 3


def describe(given: Any) -> str:
    if not is_typed(given):
        return f"weak {given!r:.200}"
    if scipy.sparse.issparse(given):
        return f"csr {given.dtype} {given.shape}, {given.nnz} entries"
    return f"{given.dtype} {given.shape}" + (f" {given.tolist()}" if given.size <= 12 else "")


def first_differences(wrong: Any, got: Any, want: Any, slack: Any = None) -> str:
    def show(index: tuple[int, ...]) -> str:
        allowed = "" if slack is None else f" ± {np.broadcast_to(slack, wrong.shape)[index]:.2g}"
        return f"{list(index)} is {got[index].item()!r}, not {want[index].item()!r}{allowed}"

    shown = "; ".join(show(tuple(index)) for index in np.argwhere(wrong)[:4].tolist())
    return f"{wrong.sum()} of {wrong.size} values differ: {shown}"


def difference(got: Any, want: Value) -> str | None:
    """What is wrong with an output, if anything."""
    is_sparse = want.pattern is not None
    if (got.dtype, got.shape, scipy.sparse.issparse(got)) != (want.dtype, want.data.shape, is_sparse):
        return f"got {describe(got)}, wanted {'csr ' * is_sparse}{describe(want.data)}"
    if is_sparse:
        if not got.has_canonical_format:
            return "its indices are unsorted or repeated"
        if (Value.of(got).pattern & ~want.pattern).any():
            return "it has entries outside the pattern"
        got = got.toarray()
    a, b = (array.astype(np.float64) if is_float(array.dtype) else array for array in (got, want.data))
    right = a == b
    with np.errstate(all="ignore"):
        if want.slack is not None:
            right |= np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= want.slack)
        elif want.signed_zeros:
            right &= np.signbit(a) == np.signbit(b)
    right |= np.isnan(a) & np.isnan(b)
    return None if right.all() else first_differences(np.asarray(~right), a, b, want.slack)


def rolled(given: Any) -> Any:
    return np.roll(given, 1) if isinstance(given, np.ndarray) and given.ndim else given


@dataclass
class Case:
    program: str
    host: dict[str, Any]
    resident: dict[str, Any]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        self.wanted = Oracle(self.host | self.resident).run(self.program)
        is_small = sum(np.size(v) for v in self.host.values()) + self.n_values() <= MAX_VALUES_AS_JSON
        is_dense = all(value.pattern is None for _, value in self.wanted)
        options = self.options | ({"format": "safetensors"} if is_dense and not is_small else {})
        self.request = job_request(self.program, self.host, options, as_form=not is_small)

    def n_values(self) -> int:
        return sum(value.data.size for _, value in self.wanted)

    def sibling(self) -> "Case":
        """The same plan with other values, so that jobs mixed up in a batch show."""
        try:
            host = {name: rolled(given) for name, given in self.host.items()}
            return Case(self.program, host, self.resident, self.options)
        except NO_ANSWER:
            return self

    def faults(self, reply: Reply, wanted: list[tuple[str, Value]] | None = None) -> list[str]:
        try:
            outputs = reply.ok().outputs
        except Refusal as refusal:
            return [f"{refusal} (line {refusal.line}, column {refusal.column})"]
        pairs = zip(outputs, wanted or self.wanted, strict=True)
        return [f"{text}: {fault}" for got, (text, want) in pairs if (fault := difference(got, want))]

    def report(self, how: str, faults: list[str]) -> str:
        lines = [f"--- {how}:", *faults[:FAILURES_SHOWN], f"program {self.options or ''}", self.program]
        lines += [f"  {name}: host {describe(given)}" for name, given in self.host.items()]
        lines += [f"  {name}: resident {describe(given)}" for name, given in self.resident.items()]
        return "\n".join(lines)


class Differential(Samples):
    """Collects cases and then checks them all, so that their kernels compile side by side."""

    def __init__(self, daemon: Daemon, seed: int) -> None:
        super().__init__(seed)
        self.daemon = daemon
        self.seed = seed
        self.cases: list[Case] = []
        self.stored: dict[str, Any] = {}

    def add(
        self, program: str, inputs: Mapping[str, Any], resident: Iterable[str] | None = None, **options: Any
    ) -> None:
        """Unless `resident` names them, a random half of the typed inputs are stored first."""
        if resident is None:
            resident = [name for name, given in inputs.items() if is_typed(given) and self.rng.random() < 0.5]
        stored = {name: inputs[name] for name in resident}
        host = {name: given for name, given in inputs.items() if name not in stored}
        self.cases.append(Case(program, host, stored, options))

    def add_each(self, expressions: Iterable[str], /, **inputs: Any) -> None:
        """Many expressions over the same inputs, packed into a few programs."""
        expressions = list(expressions)
        for start in range(0, len(expressions), OUTPUTS_IN_A_PROGRAM):
            program = ", ".join(expressions[start : start + OUTPUTS_IN_A_PROGRAM])
            used = compile(program, "program", "eval").co_names
            self.add(program, {name: given for name, given in inputs.items() if name in used})

    def check(self) -> None:
        assert self.cases
        reports = list(self.failures())
        if reports:
            headline = f"{len(reports)} failures in {len(self.cases)} programs, with the seed {self.seed}"
            raise AssertionError("\n".join([headline, *reports[:FAILURES_SHOWN]]))

    def check_fused(self) -> float:
        """Puts the programs in steady use first. Returns the share of them that are fused."""
        for case in self.cases * (JOBS_BEFORE_FUSING if self.daemon.backend == "cuda" else 0):
            self.run(case)
        self.daemon.wait_for_kernels()
        self.check()
        return sum(map(self.is_fused, self.cases)) / len(self.cases)

    def steps_of(self, case: Case) -> Any:
        self.store_operands(case)
        return self.daemon.form_job(case.program, case.host, explain=True, **case.options).json["steps"]

    def is_fused(self, case: Case) -> bool:
        return any(step["kernel"] == "fused" for step in self.steps_of(case))

    def failures(self) -> Iterator[str]:
        passed = []
        for case in self.cases:
            reply = self.run(case)
            if faults := case.faults(reply):
                yield case.report("on the first run", faults)
            else:
                passed.append((case, reply))
        compiled = passed[self.seed % CASES_FOR_EACH_COMPILED :: CASES_FOR_EACH_COMPILED]
        if self.daemon.backend == "cuda" and compiled:
            for case, _ in compiled:
                self.steps_of(case)  # which has their kernels compiled
            self.daemon.wait_for_kernels()
            for case, first in compiled:
                yield from self.rerun_compiled(case, first)
        with ExitStack() as stack:
            clients = [stack.enter_context(self.daemon.connect()) for _ in range(JOBS_AT_ONCE)]
            for case, _ in passed:
                yield from self.rerun_together(case, clients)

    def store_operands(self, case: Case) -> None:
        for name, given in case.resident.items():
            if self.stored.get(name) is not given:
                self.daemon.put(name, given)
                self.stored[name] = given

    def run(self, case: Case) -> Reply:
        self.store_operands(case)
        try:
            return self.daemon.request(*case.request)
        except OSError as error:
            raise AssertionError(case.report(f"with the seed {self.seed}", [repr(error)])) from None

    def is_all_generated(self, case: Case) -> bool:
        return {step["kind"] for step in self.steps_of(case)} <= {"map", "reduce", "upload", "download"}

    def rerun_compiled(self, case: Case, interpreted: Reply) -> Iterator[str]:
        reply = self.run(case)
        if faults := case.faults(reply):
            yield case.report("compiled", faults)
            return
        same = [
            (text, Value.of(got)) for (text, _), got in zip(case.wanted, interpreted.outputs, strict=True)
        ]
        if (faults := case.faults(reply, same)) and self.is_all_generated(case):
            yield case.report("compiled, against the interpreter's bits", faults)

    def rerun_together(self, case: Case, clients: list[Client]) -> Iterator[str]:
        self.store_operands(case)
        jobs = [case, case.sibling()] * (len(clients) // 2)
        for job, reply in zip(jobs, send_together(clients, [job.request for job in jobs]), strict=True):
            if faults := job.faults(reply):
                yield job.report("among others with the same plan", faults)
                return

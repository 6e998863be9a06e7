"""Results whose sizes depend on values, and counts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from array_programs import ArrayProgram, Form, normal
from bench import Bench, Case

from .arrays import cases

BINS = 256


def program(call: str, operand: str, stride: int, tolerance: float, plain: Form, torch: Form) -> ArrayProgram:
    """`plain` is for NumPy and CuPy."""
    return ArrayProgram(
        f"store Y = {call}",
        {"x": operand},
        lambda x: plain(np, x)[::stride],
        (stride,),
        tolerance,
        cupy=[plain],
        torch=[torch],
    )


def count(small: bool) -> int:
    return 1 << (16 if small else 26)


def labels(small: bool, classes: int, dtype: str) -> str:
    return f"{dtype}(rand({count(small)}, float64, seed=1) * {classes})"


def mask(small: bool) -> ArrayProgram:
    return program("x[x > 0]", normal(count(small)), 1021, 0, lambda _, x: x[x > 0], lambda _, x: x[x > 0])


def unique(small: bool) -> ArrayProgram:
    operand = labels(small, count(small) // 64, "int32")
    made = program("unique(x)", operand, 61, 0, lambda xp, x: xp.unique(x), lambda torch, x: torch.unique(x))
    return replace(made, reference=lambda x: np.flatnonzero(np.bincount(x))[::61])  # np.unique takes 18 s


def bincount(small: bool) -> ArrayProgram:
    operand = labels(small, 1000, "int64")
    return program(
        "bincount(x)", operand, 1, 0, lambda xp, x: xp.bincount(x), lambda torch, x: torch.bincount(x)
    )


def histogram(small: bool) -> ArrayProgram:
    """The peers round otherwise at the edges, which moves a few values to the next bin."""
    return program(
        f"histogram(x, {BINS})[0]",
        normal(count(small)),
        1,
        1e-2,
        lambda xp, x: xp.histogram(x, BINS)[0],
        lambda torch, x: torch.histc(x, BINS),
    )


def masks(bench: Bench) -> Iterator[Case]:
    return cases(bench, {make.__name__: make for make in (mask, unique, bincount, histogram)})

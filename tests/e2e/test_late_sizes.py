"""Masks, sets and counts, whose sizes depend on values."""

import os
import random

import numpy as np
import pytest

from harness import Daemon, Refusal
from same_text import check

RNG = np.random.default_rng(5)
INPUTS = {
    "x": RNG.integers(-9, 9, 70) / 2,
    "n": np.array([3, np.nan, -0.0, 1, 3, np.nan, -np.inf, 0, np.inf], "float32"),
    "k": RNG.integers(0, 7, 70),
    "u": np.array([2**64 - 1, 0, 2**63, 0, 5], "uint64"),
    "X": RNG.integers(-2, 3, (32, 3)).astype("float32"),
    "z": np.array([1 + 1j, 0, 1 - 1j, 1j, 1 + 1j, complex(np.nan, 0), 1], "complex64"),
    "nothing": np.zeros(0),
}

# Y stands for a vector whose size is late.
USES = [
    "Y", "Y * 2 + Y", "Y.sum(), Y.prod(), Y.mean(), Y.var(), Y.std(ddof=1), Y.any(), Y.all()",
    "Y.min(), Y.max()", "Y.argmin(), Y.argmax()", "Y.max(initial=-99), Y.sum(keepdims=True)",
    "len(Y), Y.shape[0], Y.size, Y.ndim", "Y[0], Y[-1], Y[[0, -1]]", "Y[1:], Y[::-1], Y[:3]", "Y[Y > 1]",
    "Y[Y > 1].mean(), (Y - Y.mean()).sum()", "sort(Y), argsort(Y, kind='stable'), cumsum(Y)",
    "Y @ Y, outer(Y, Y)",
    "concatenate([Y, x]), stack([Y, Y])", "array([Y, Y])", "Y[:, None] * X[0]", "X[0][:, None] * Y",
    "Y[None]",
    "Y + Y[::-1], Y + arange(len(Y))", "Y + x", "Y + x[x > 3]", "Y * x[:1], Y * x[:1][x[:1] < 9]",
    "unique(Y, True, True, True)", "where(Y > 0, Y, 0), clip(Y, 0, 1), Y.astype(int8), zeros_like(Y)",
    "linalg.norm(Y), Y.reshape(-1, 1).T", "searchsorted(sort(Y), x), searchsorted(sort(x), Y), isin(x, Y)",
    "bincount(abs(Y).astype(int64), Y) * 1.0", "histogram(Y, 4)",
    "repeat(Y, 2), repeat(Y, abs(Y).astype(int64))",
    "x[Y.astype(int64)], X[Y.astype(int64), 1:]", "x[Y.astype(int64)].sum()", "nonzero(Y)",
    "(Y * 1j).sum(), Y * 1j",
]  # fmt: skip


@pytest.mark.parametrize("late", ["x[x > 0]", "x[x > 99]", "unique(x[::-2])", "X[X[:, 0] > 1].sum(1)"])
def test_a_late_size_works_anywhere(daemon, late):
    for use in USES:
        check(daemon, f"Y = {late}; {use}", INPUTS)


PROGRAMS = {
    "masks": [
        "X[X > 0], X.T[X.T > 0], X[X[:, 0] > 0], X[:, X[0] != 0], X[None, X[:, 0] > 0], X[X[:, 0] > 0, 1]",
        ("Y = X[X[:, 0] > 0]; Y.mean(0), Y.max(0), Y.min(1), Y.var(0), Y.argmax(0), Y.mean(), "
         "Y.argmax(), Y.any(0)"),
        ("Y = X[X[:, 0] > 0]; Y[:, 1], Y[..., None], Y[Y[:, 1] > 0], Y[1, 2], Y - Y.mean(0), "
         "Y / Y.max(1)[:, None]"),
        "Y = X[X[:, 0] > 0]; Y.T @ Y, Y[Y > 0], Y[:, [0, 2]], sort(Y), cumsum(Y, 1), ravel(Y), Y[..., 0, :]",
        "Y = X[X[:, 0] > 9]; Y, Y[:, :0], Y.sum(0), Y.max(1)", "X[X[:, 0] > 9].max(0)",
        "x[x > 0] + (-x)[::-1][x[::-1] > 0]", "a, b = x[:2][x[:2] < 99]; a + b", "x[k[1:] > 0]",
        ("n[n == n], n[n != n].sum(), n[n > 0].min(), z[z.real > 0], u[u > 1], u[u > 0].min(), "
         "nothing[nothing > 0]"),
        "k[k > 2].max(), (k > 3)[k > 2].all(), (k > 3)[k < 2].any(), x[k[k < 3] + 66].sum()",
        "x[k[k < 5] + 66].sum()", "x[:(x > 0).sum()], x[k.argmin()::k.max()]",
    ],
    "positions": [
        *(f"{f}({a})" for f in ["nonzero", "where", "flatnonzero", "argwhere"]
          for a in ["n", "X.T", "z", "X[:0]"]),
        "argwhere(x[0]), argwhere(0), argwhere(X.reshape(4, 8, 3))", "nonzero(x[0])", "where(x, 1)",
        "extract(X > 0, X), extract(k[:5], x), compress(k[:4], X, 0), compress([0, 1], X, 1), compress(k, X)",
        "compress(k + 1, X, 0)", "compress(X, X)",
    ],
    "unique": [
        *(f"unique({a}, True, True, True)" for a in ["n", "k", "u", "X.T", "z", "nothing", "x[0]", "k > 2"]),
        *(f"unique({a}, True, True, True, {axis})" for a in ["X", "X[:0]", "X.reshape(2, 16, 3)"]
          for axis in [0, -1]),
        "unique(stack([n, n * 0], 1), True, True, True, 0)", "unique(stack([z, z], 1)[:5], axis=0)",
        "unique(n, equal_nan=False), unique([2, 1, 2]), unique(k.astype(uint8)), unique(x.astype(float16))",
        "unique_all(n)", "unique_counts(n)", "unique_inverse(X)", "sort(unique_values(n))",
    ],
    "sets": [
        "isin(n, n[:3]), isin(X, k), isin(k, nothing), isin(nothing, k), isin(k, [1, 2.5], invert=True)",
        "isin(z, z[:3]), isin(z, k), isin(u, u[:2]), isin(3, k), isin(k > 2, [True])",
        "intersect1d(n, k), union1d(n, X), setdiff1d(n, k), setxor1d(k, x), setdiff1d(k, nothing)",
        "intersect1d(x, X, return_indices=True)",
    ],
    "searchsorted": [
        *(f"searchsorted(sort({a}), {v}), searchsorted({a}, {v}, 'right', argsort({a}))"
          for a, v in [("n", "n"), ("k", "X.T"), ("u", "u"), ("z", "z"), ("nothing", "n"), ("x", "nothing"),
                       ("x[:64]", "0.1"), ("k > 2", "True"), ("x[:1]", "k"), ("z", "k")]),
        "searchsorted(X, 1)", "searchsorted(x, 1, 'up')", "searchsorted(x, 1, sorter=k[1:])",
        ("digitize(n, [0, 1, 3]), digitize(n, [3, 1, 0]), digitize(X, [0, 1], True), digitize(X, "
         "[1, 0], True)"),
        "digitize(x, nothing), digitize(x, [1, 1])", "digitize(x, [0, 2, 1])",
    ],
    "repeat": [
        ("repeat(X, 2), repeat(X, 3, 0), repeat(X.T, 0, -1), repeat(x[0], 2), repeat(z, 2), "
         "repeat(nothing, 2)"),
        "repeat(x, k), repeat(X, [2, 0, 1], 1), repeat(X, k[:32], 0), repeat(X, [2], 0), repeat(z, k.max())",
        "repeat(x, k * 0), repeat(nothing, k[:0])", "repeat(x, -1)", "repeat(x, k - 1)", "repeat(x, k[1:])",
        "repeat(x[:1], k)", "repeat(x, x)",
    ],
    "counts": [
        ("bincount(k), bincount(k, x), bincount(k[::2], minlength=20), bincount(k[:0]), "
         "bincount(k[:0], minlength=2)"),
        "bincount(k > 2), bincount(k.astype(uint8), k), bincount([1, 1])", "bincount(k - 1)", "bincount(x)",
        "bincount(k, x[1:])", "bincount(k, x[:1])", "bincount(k[None])", "bincount(k, minlength=-1)",
        *(f"histogram({a})" for a in [
            "x", "X.T, 3", "k, 6", "nothing", "x * 0", "n", "n, 3, (0, 3)", "k, 4, (1, 1)",
            "x, 7, (-1.1, 2.3)",
            "n, [0, 1, 1, 3, inf]", "k, arange(5)", "x, [2, 1]", "x, 0", "x, 3, (2, 1)", "x, 5, weights=k",
            "X, [-1, 0, 2], weights=X", "x, 5, density=True", "k, [0, 1, 6], density=True, weights=abs(x)",
            "x, 3, weights=x * 1j", "x, weights=k[1:]", "k.astype(uint8), 4", "X / 10, 20, (-0.2, 0.2)",
            "arange(101) / 100, 100", "(arange(71) * 0.1).astype(float32), 70", "1 + x * 1e-16, 50",
        ]),
    ],
    "loops": [
        "t = 0.0; s = t; repeat 4 { y = x[x > t]; s += y.mean() + len(y) + sort(y)[1]; t += 1 }; s, y",
        "repeat 3 { x = x[x > x.min()] }; x, x[::-1], len(x)",
        "repeat 99 until len(x) < 9 { m = x < x.max(); x = x[m]; k = k[m] + 1 }; x * k",
        "y = x[x > 0]; repeat 3 { y = y * 2 }; y", "y = x[x > 0]; repeat 3 { y = y + y[::-1] }; y",
        "repeat 3 { X = X[X[:, 0] > X[:, 0].min()] + 1; z = z[abs(z) > 0] - 1 }; X, z",
        "s = 0; repeat 3 { s = s + bincount(k).max() + unique(k, return_counts=True)[1][0]; k = k // 2 }; s",
        "repeat 2 { repeat 2 { x = x[x > x.min()] }; x = unique(x) }; x",
        "repeat 3 { x[x > 0] -= x[x > 0].mean(); x[x < 0] = sort(x[x < 0]) }; x",
        "s = 0.0; repeat 3 { s = s + x[x > 0] @ x[x > 0] }; s",
        "s = 0.0; repeat 3 { s = s + (x[x > s] * x[::-1][x[::-1] > s]).sum() / 999 }; s",
    ],
}  # fmt: skip


@pytest.mark.parametrize("subject", PROGRAMS)
def test_against_numpy(daemon, subject):
    for program in PROGRAMS[subject]:
        check(daemon, program, INPUTS)


# V stands for the vector a or b. The second list needs sizes as numbers, and so stays outside loops.
STEPS = [
    "V = V[V > 0]", "V = V[V != V.max(initial=0)]", "V = x[x > s % 5]", "V = unique(V)",
    "V = (V * 3 + s) % 7",
    "V = sort(V)", "V = cumsum(V) % 7", "V = x[V]", "V = flatnonzero(V) % 7", "V = bincount(V) % 7", "a = b",
    "V = repeat(V, V % 2)", "V = V[isin(V, b)]", "V = searchsorted(sort(a), V) % 7", "V[V > 3] = 1",
    "a, b = b, a",
    "V[V < 3] += 2", "x[V] = s % 7", "x = add_at(x, V, 1) % 7", "x[x > 3] = sort(x[x > 3])",
    "x[a] = a[argsort(a)]",
    "s = s + V.sum() + len(V)", "s = s + V[V > 2].sum()", "s = s + V.any()", "V = where(V > 2, V, s % 7)",
]  # fmt: skip
LEARNING_STEPS = [
    "V = V[::-1][V > 0]",
    "V = unique(concatenate([V, V])[1:])",
    "s = s + V @ V",
    "V[:1] = 3; V = V[V > 0]",
]


def random_steps(rng, depth):
    lines = []
    for _ in range(rng.randint(2, 5)):
        if depth < 2 and rng.random() < 0.2:
            test = rng.choice(["", "until len(a) < 3 ", "until s > 200 "])
            lines += [f"repeat {rng.randint(0, 3)} {test}{{", *random_steps(rng, depth + 1), "}"]
        else:
            step = rng.choice(STEPS if depth or rng.random() < 0.8 else LEARNING_STEPS)
            lines.append(step.replace("V", rng.choice("ab")))
    return lines


@pytest.mark.parametrize("batch", range(int(os.environ.get("HOTMAT_TEST_BATCHES", "2"))))
def test_random_programs(daemon, batch):
    rng = random.Random(f"{os.environ.get('HOTMAT_TEST_SEED', '0')} {batch}")
    for _ in range(60):
        lines = ["a = x[x > 0]", "b = x[x < 6]", "s = x[0]", *random_steps(rng, 0), "a, b, x, s"]
        check(daemon, "\n".join(lines), {"x": INPUTS["k"]})


def test_large_arrays(daemon):
    rng = np.random.default_rng(1)
    inputs = {"x": rng.standard_normal(300007).astype("float32"), "k": rng.integers(0, 900, 300007)}
    program = "x[x > 0], x[7:][x[7:] > 1], unique(k), bincount(k), histogram(x, 99)[0], x[x > 0][::-1]"
    check(
        daemon,
        program + ", histogram(x, 9, weights=k)[0], histogram(k, 65534)[0], histogram(k, 65536)[0]",
        inputs,
    )
    for x in inputs["x"][:65536], inputs["x"][:65537], np.where(inputs["k"] < 9, np.nan, inputs["k"]):
        for program in "unique(x, True, True, True)", "unique_counts(x)", "(x + 1)[::-1][x > 1], where(x)[0]":
            check(daemon, program, {"x": x})


@pytest.mark.parametrize(
    ("dtype", "low", "high", "size", "is_counted"),
    [
        ("bool", 0, 1, 1024, True),
        ("int8", -128, 127, 1025, True),
        ("uint8", 3, 255, 2000, True),
        ("int16", -32768, 32767, 2**18, True),
        ("int32", 0, 2**14, 2**22, True),
        ("int32", -(2**31), -(2**31) + 99, 2**22, True),
        ("uint32", 2**31 - 4096, 2**31, 2**22, True),
        ("int64", -70000, 9, 2**22, True),
        ("uint64", 2**64 - 50, 2**64 - 1, 2**22, True),
        ("int64", -(2**63), 2**63 - 1, 2**22, False),
    ],
)
def test_integers_of_a_narrow_range_are_counted(daemon, dtype, low, high, size, is_counted):
    rng = np.random.default_rng(2)
    values = np.append(rng.integers(low, high, 40, dtype, endpoint=True), np.array([low, high], dtype))
    distinct, ranks = np.unique(values, return_inverse=True)
    program = f"""
        chosen = arange({size}).reshape(1, -1) % 42
        distinct, inverse, counts = unique(values[chosen], return_inverse=True, return_counts=True)
        distinct, counts, inverse.ndim, all(inverse == ranks[chosen])"""
    reply = daemon.job(program, {"values": values, "ranks": ranks}, profile=True)
    counts = np.bincount(np.resize(ranks, size))
    for own, wanted in zip(reply.outputs, (distinct, counts, 2, True), strict=True):
        assert np.array_equal(own, wanted)
    assert reply.outputs[0].dtype == dtype
    assert ("sort" not in [step["kind"] for step in reply.json["steps"]]) == is_counted


def test_a_large_unique_works_in_a_loop(daemon):
    program = """
        k = arange(1 << 22); s = 0
        repeat 2 { s = s + sum(unique(k % 5)) + sum(unique(k % (s + 2))) }; s"""
    assert daemon.eval(program) == 11 + 10 + 78


def kinds_of_steps(daemon, program):
    return [step["kind"] for step in daemon.form_job(program, INPUTS, explain=True).json["steps"]]


@pytest.mark.parametrize("use", ["sum()", "mean()", "max()", "std()", "any()"])
def test_a_reduction_needs_no_size(daemon, use):
    assert set(kinds_of_steps(daemon, f"exp(x[x > 0]).{use}, X[X[:, 0] > 0].{use}")) <= {"reduce", "map"}


def test_explain_shows_the_steps_up_to_a_size_that_is_learnt(daemon):
    late = daemon.form_job("X[X[:, 0] > 0]", INPUTS, explain=True).json
    assert late["outputs"][0]["shape"] == [0, 3]
    probe = daemon.form_job("x[x > 0][::2]", INPUTS, explain=True).json
    assert not probe["outputs"] and "planned again" in probe["steps"][-1]["why"]


def test_plans_are_kept_for_each_learnt_size(daemon):
    program = "x[x > t][::-1], len(x[x < t])"
    for t in [0, 1, 2]:
        check(daemon, program, INPUTS | {"t": t})
    built = daemon.metrics()["hotmat_plans_built_total"]
    for t in [2, 0, 0.25, 1]:
        check(daemon, program, INPUTS | {"t": t if t != 0.25 else 0})
    assert daemon.metrics()["hotmat_plans_built_total"] == built


def test_random_values_stay_the_same_while_a_size_is_learnt(daemon):
    count, size = daemon.eval("r = rand(9999); (r > 0.5).sum(), len(r[r > 0.5])")
    assert count == size


def test_a_loop_cannot_learn_a_size_that_changes(daemon):
    with pytest.raises(Refusal, match="from pass to pass"):
        daemon.form_job("repeat 2 { x = x[x > 0][::-1] }; x", INPUTS)


def test_stores(daemon):
    daemon.put("A", INPUTS["X"])
    daemon.job("store B = A[A[:, 0] > 0]; store A = concatenate([A, A[A[:, 0] > 1]]); store C = A[A > 9]")
    matrix = INPUTS["X"]
    np.testing.assert_array_equal(daemon.get("B"), matrix[matrix[:, 0] > 0])
    np.testing.assert_array_equal(daemon.get("A"), np.concatenate([matrix, matrix[matrix[:, 0] > 1]]))
    assert daemon.get("C").shape == (0,)


def test_a_late_size_keeps_to_the_limits(backend):
    with Daemon(backend, "--memory", "16MiB", "--max-json-values", 100) as daemon:
        for program in ["repeat(ones(2), [1 << 22, 0])", "bincount([1 << 23])", "bincount([(1 << 63) - 1])"]:
            with pytest.raises(Refusal) as refusal:
                daemon.form_job(program, format="npy")
            assert refusal.value.code in ("out_of_memory", "too_large")
        with pytest.raises(Refusal, match="max-json-values"):
            daemon.job("flatnonzero(ones(101))")
        assert daemon.eval("flatnonzero(arange(1 << 24) == 77)") == [77]
        assert daemon.info()["memory"]["used"] == 0

"""Subscripts of every kind, to read, to assign and to add; and assignment in place."""

import os
import random
import re

import numpy as np
import pytest

from harness import Daemon, Refusal
from same_text import check

SEED = int(os.environ.get("HOTMAT_TEST_SEED", "0"))


def random_subscript(rng, shape, inputs):
    """Its arrays go into the inputs. A few are out of range, or do not broadcast."""
    items, axis, length = [], 0, int(rng.integers(0, 5))

    def given(value):
        inputs[f"i{len(inputs)}"] = value
        return f"i{len(inputs) - 1}"

    while axis < len(shape) and rng.random() < 0.85:
        size, kind = shape[axis], rng.integers(11)
        if kind < 3:
            items.append(":".join(rng.choice(["", "", "1", "-1", "2", "-2"]) for _ in range(3)))
        elif kind == 3:
            at = np.int64(rng.integers(-size, size + (rng.random() < 0.05)) if size else 0)
            items.append(rng.choice([str(at), given(at), given(np.array([at])) + ".sum()"]))
        elif kind < 6 and size:
            ids_shape = [(length,), (length,), (2, 1), (1,), (2, length)][rng.integers(5)]
            items.append(given(rng.integers(-size, size, ids_shape).astype(rng.choice(["int64", "int8"]))))
        elif kind < 8:
            rank = int(rng.integers(1, len(shape) - axis + 1))
            items.append(given(rng.random(shape[axis : axis + rank]) < rng.choice([0.1, 0.5, 1])))
            axis += rank - 1
        elif kind == 8:
            truth = given(np.array([rng.random() < 0.8]))
            items.append(rng.choice(["None", "None", "True", "False", f"{truth}.all()"]))
            continue
        elif kind == 9 and "..." not in items:
            items.append("...")
            axis = int(rng.integers(axis, len(shape) + 1))
            continue
        else:
            items.append(":")
        axis += 1
    return ", ".join(items) + "," if items else "()"


@pytest.mark.parametrize("batch", range(int(os.environ.get("HOTMAT_TEST_BATCHES", "2"))))
def test_random_subscripts(daemon, batch):
    rng = np.random.default_rng([SEED, batch])
    for _ in range(120):
        shape = tuple(
            rng.choice([0, 1, 2, 3, 4, 5], rng.integers(4), p=[0.04, 0.1, 0.2, 0.26, 0.2, 0.2]).tolist()
        )
        dtype = rng.choice(["float32", "int64", "uint8", "float16", "bool", "complex64", "uint64"])
        inputs = {"x": rng.integers(0, 9, shape).astype(dtype)}
        at = random_subscript(rng, shape, inputs)
        start = rng.choice(["", "", "x = x.T.copy().T; ", "x = x * x; "])
        try:
            selected = np.shape(eval(f"x[{at}]", dict(inputs)))
        except IndexError:
            # A check is left out with all else, if nothing is selected.
            if (
                0 not in shape
                and all(map(np.size, inputs.values()))
                and not re.search(r"\d:|:-?\d|False|all", at)
            ):
                check(daemon, f"x[{at}]", inputs)
            continue
        fitting = [
            size if rng.random() < 0.8 else 1 for size in selected[rng.integers(len(selected) + 1) // 2 :]
        ]
        inputs["v"] = rng.integers(0, 9, fitting).astype(dtype)
        reads = f"x[{at}], y, z, add_at(x, ({at}), v)" if ":" not in at else f"x[{at}], y, z"
        check(daemon, f"{start}y = x; y[{at}] = v; z = x; z[{at}] *= z[{at}]; {reads}", inputs)


@pytest.mark.parametrize(
    "program",
    [
        "x[1:] = x[:-1]; x",
        "x[:, ::-1] = x; x",
        "x[...] = x.T; x",
        "x[0] = array([[[1.9, -2.9, 3, 4]]]); x",
        "k[1:3] = [1.9, -2.9]; k",
        "k[k] = x[0]; k",
        "x[k] = x; x[:, k] = x.T; x",
        "x[x > 5] = x[x < 10][::-1]; x",
        "x[x > 7] = x[x < 8]; x",
        "x[x > 7] = x[x < 7]; x",
        "x[x > 7] = x[x < 1]; x",
        "x[x > 13] = [1, 2]; x",
        "x[x > 12] = [1, 2]; x",
        "x[x > 99] = [1, 2]; x",
        "x[x > 14] = [1, 2]; x",
        "x[x > 3] = zeros(0); x",
        "x[k > 1] = x[k > 1].T; x",
        "x[:, k > 1] += 1; x[k < 2, 1:] -= x[k < 2, :-1]; x",
        "x[0, 1:3] = x[x > 13]; x",
        "y = x[x > 3]; y[y > 9] = 0; y[y < 6] *= 2; y[0] = -1; y",
        "y = x[k > 0]; y[y > 9] = 0; y[:, 0] = 1; y",
        "x[nonzero(x > 3)] = 1; x[flatnonzero(k) // 2] = x[k > 0]; x",
        "x[:k.sum() // 4, k.max():] = 0; x",
        "x[-(2**70) : 2**70 : 2**70] = 1; x",
        "x[4] = 1; x",
        "x[k + 1] = 1; x",
        "x[1:] = x; x",
        "x[x[0]] = 1; x",
        "x[k[:3] > 0] = 1; x",
        "w = zeros(100000); w[k * 9999] = x[1]; w[[5, 5]] += 1; w",
        "put_along_axis(x, argsort(-x)[:, :2], [8, 9], 1), put_along_axis(x, k[None], x[:1], 0)",
        "take_along_axis(x, argsort(-x, 0), 0), take_along_axis(x, k, None), take_along_axis(x, k[None])",
        "take_along_axis(x, k, 0)",
        "add_at(x, (k, k), 1), add_at(k, x.astype(int8) % 3, 2), add_at(x, k > 1, x[0]), add_at(x, 1, 1)",
        "maximum_at(x, k, 20 - 2 * x), minimum_at(k, k, -k[::-1]), minimum_at(x[0], k, [nan, -1, -2, -3])",
        "maximum_at(x[0], k, [nan, 9, 8, 7]), maximum_at(x, k[:0], 1)",
        "take(x, k > 0), take(x[k > 0], k), take(x[k > 0], [1, -1], axis=1)",
    ],
)
def test_assignments(daemon, program):
    check(daemon, program, {"x": np.arange(16.0).reshape(4, 4), "k": np.array([3, 0, 3, 1])})


def test_add_at_does_not_round_floats_into_integers(daemon):
    with pytest.raises(Refusal, match="would be rounded"):
        daemon.job("add_at(ones(3, int64), [0, 0], -0.5)")


def test_a_deterministic_add_at_gives_the_same_bits(daemon):
    rng = np.random.default_rng(SEED)
    inputs = {"k": rng.integers(-5, 5, 20000), "v": rng.integers(0, 99, (20000, 3)).astype("float32")}
    program = "add_at(ones((6, 3), float32), k, v), add_at(ones(6), k[k > 0], 0.5), bincount(k + 5, v[:, 0])"
    check(daemon, program, inputs, deterministic=True)
    steps = daemon.form_job("add_at(ones((6, 3)), k, v)", inputs, deterministic=True, explain=True).json[
        "steps"
    ]
    assert "sort" in [step["kind"] for step in steps]


# M stands for A or B, and R for the rows r or s. Values stay whole numbers below 97.
STATEMENTS = [
    "M[i] = R[0]", "M[ids] = R", "M[(ids + i) % 5] = R", "M[1:] = M[:-1]", "M[1:-1] = (M[2:] + M[:-2]) % 97",
    "M[ids] = M[ids[::-1]]", "M[:2] = M[1:3]", "M[-1 - i] = (M[i] + M[0]) % 97", "M[::2] = (M[::2] + 1) % 97",
    "M[int64(M[0, :3]) % 7] = 3", "M[2] = M[2, ::-1]", "M[:, 0] = M[:, 1]", "M[M > 90] = 7", "M[::-1] = M",
    "M[M[:, 0] > 50] = R[1]", "M[M < 9] += 1", "M[1, 1] = M.max()", "M = add_at(M, ids, R) % 97", "M[0] = 5",
    "M = M.T.copy().reshape(M.shape)", "M[:4] = (M[:4] @ M[:M.shape[1]]) % 97", "M = sort(M)", "R[0] = M[1]",
    "R = M[ids]", "R = M[:4]", "R = (R + M[i]) % 97", "R = (M[:4] + 1) % 97", "R = (R + max(M, axis=0)) % 97",
    "t = A[1]; A[1] = A[2]; A[2] = t", "u = M[:4, ::-1]; M[0] = 3; R = (u + u[1] + u[:, :1]) % 97",
    "M[3] = R[2]",
    "v = M[:M.shape[1]].T; M[1] = 2; R = R @ v % 97", "w = M[5:9]; M[6] = 2; R = w[ids]",
    "c = M[0, 0]; M[0] = 1; M[1] = c",
    "M = M", "M, M = M, M", "M = (M + 1) % 97", "i = (i + 1) % 6", "i = (i + int64(M[i, 0])) % 6",
]  # fmt: skip


def block(rng, depth):
    lines = []
    for _ in range(rng.randint(1, 6)):
        if depth == 2 or rng.random() > 0.2:
            lines.append(
                "".join(rng.choice({"M": "AAB", "R": "rs"}.get(c, c)) for c in rng.choice(STATEMENTS))
            )
        else:
            test = rng.choice(["", "", "until i > 4 ", "until max(A[i]) < 4 "])
            lines += [f"repeat {rng.randint(0, 3)} {test}{{", *block(rng, depth + 1), "}"]
    return lines


def random_chain(rng, numbers, rows, depth):
    dtype, columns = rng.choice(["float32", "int64"]), rng.choice([4, 16])
    shapes = {"A": (rows * 4 // columns, columns), "r": (4, columns)}
    inputs = {
        name: numbers.integers(0, 97, shapes["A" if name < "a" else "r"]).astype(dtype) for name in "ABrs"
    }
    lines = [*block(rng, depth), *block(rng, depth), ", ".join(rng.sample("ABrs", rng.randint(1, 4)))]
    return "\n".join(lines), inputs | {"ids": numbers.integers(-3, 3, 4), "i": np.int64(0)}


@pytest.mark.parametrize("batch", range(int(os.environ.get("HOTMAT_TEST_BATCHES", "2"))))
def test_random_chains_of_assignments(daemon, batch):
    rng, numbers = random.Random(f"{SEED} {batch}"), np.random.default_rng([SEED, batch])
    for _ in range(70):
        check(daemon, *random_chain(rng, numbers, 4100, 0))


@pytest.mark.large
def test_chains_in_the_gpus_fused_kernels():
    rng, numbers = random.Random(SEED), np.random.default_rng(SEED)
    with Daemon("emulated") as daemon:
        for _ in range(int(os.environ.get("HOTMAT_TEST_BATCHES", "2"))):
            check(daemon, *random_chain(rng, numbers, 80, 2))


@pytest.mark.parametrize(
    ("program", "n_steps"),
    [
        ("A[0] = 1; A[1:, 2] = A[1:, 2] * 2; A[3] += B[0]", 4),
        ("A = A @ B; A[0] = 1; A[1] = A[0]", 4),
        (
            "repeat 9 { B[1:-1, 1:-1] = A[2:, 1:-1] + A[1:-1, :-2]; A[1:-1, 1:-1] = B[:-2, 2:] + B[2:, 2:] }",
            5,
        ),
        ("A = A + 1; repeat 9 { A[0] = 1; repeat 9 { A[1] += 1 } }; A[2] = 1", 6),
        ("A[A > 0] = 0", 1),
        ("A[A > 0] += B[A > 0]", 1),
    ],
)
def test_a_dead_array_is_not_copied(daemon, program, n_steps):
    inputs = dict.fromkeys("AB", np.zeros((300, 300)))
    steps = daemon.form_job(program + "; A", inputs, explain=True).json["steps"]
    assert len(steps) == n_steps, [step["summary"] for step in steps]


def test_an_old_row_does_not_keep_the_old_array(backend):
    program = "A = arange(1 << 20, dtype=float64).reshape(-1, 64); s = A[0]\n"
    program += "t = A[1]; A[1] = A[2]; A[2] = t; u = A[:, 3]; A[4] += u[:64]; s = s + t * u[9]\n" * 3
    with Daemon(backend, "--memory", "12MiB") as daemon:
        check(daemon, program + "s, A[:5]", {})


def test_a_shift_where_memory_is_short(backend):
    """Large temporaries are then made in strips, and no strip may see another's rows."""
    with Daemon(backend, "--memory", "20MiB") as daemon:
        start = "A = arange(1 << 21, dtype=float32).reshape(-1, 64)"
        check(daemon, f"{start}; A[1:] = A[:-1] + 1; A[:, 1:] = A[:, :-1]; A[::999], A[-1].sum()", {})


def test_assigned_rows_of_a_stored_matrix_are_an_edit(backend, tmp_path):
    def bytes_on_disk():
        return sum(path.stat().st_size for path in (tmp_path / "values").glob("*.safetensors"))

    expected = np.zeros((4096, 64))
    with Daemon(backend, "--state-dir", tmp_path) as daemon:
        daemon.put("A", expected, persist=True)
        before = bytes_on_disk()
        daemon.job("A[[7, 9, 7]] = arange(3.0)[:, None]; A[i] = 5; A[-2:] += 1; store A = A", {"i": 3})
        expected[[9, 7, 3, -2, -1]] = np.array([1, 2, 5, 1, 1])[:, None]
        np.testing.assert_array_equal(daemon.get("A"), expected)
    assert 0 < bytes_on_disk() - before < expected.nbytes / 100

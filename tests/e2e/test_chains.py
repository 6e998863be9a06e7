"""Row-wise programs as one kernel. Without a GPU, that kernel runs on an emulated one."""

import os

import ml_dtypes  # noqa: F401 (names bfloat16)
import numpy as np
import pytest

from harness import Daemon

SEED = int(os.environ.get("HOTMAT_TEST_SEED", "0"))
GPU_POINTS = 2**24 + 1  # a GPU may fuse a smaller program as a whole


@pytest.fixture(scope="module")
def daemon(backend):
    with Daemon(backend if backend == "cuda" else "emulated", env={"HOTMAT_TEST_UNFUSED": "1"}) as daemon:
        if daemon.is_t4:
            pytest.skip("a T4 has no chains")
        yield daemon


def rows_for(daemon, length, rows):
    return -(-GPU_POINTS // length) if daemon.backend == "cuda" else rows


@pytest.fixture(scope="module")
def plain():
    """Runs the steps one by one. Other tests compare those with NumPy."""
    with Daemon("cpu") as daemon:
        yield daemon


def assert_same(daemon, plain, program, inputs):
    for _ in range(2 if daemon.backend == "cuda" else 1):
        daemon.wait_for_kernels()
        outputs = daemon.form_job(program, inputs, format="safetensors").ok().outputs
    wanted = plain.form_job(program, inputs, format="safetensors").ok().outputs
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        slack = {"float16": 3e-3, "bfloat16": 3e-2, "float32": 2e-5}.get(want.dtype.name, 1e-12)
        got, want = got.astype(float), want.astype(float)
        floor = slack * np.median(abs(want[np.isfinite(want)])) + (6e-8 if slack == 3e-3 else 0)
        np.testing.assert_allclose(got, want, slack, floor, err_msg=f"{program}, with the seed {SEED}")


@pytest.fixture
def check(daemon, plain):
    def kernels_after_checking(program, inputs):
        for name, array in inputs.items():
            daemon.put(name, array)
            plain.put(name, array)
        assert_same(daemon, plain, program, {})
        steps = daemon.job(program, explain=True).json["steps"]
        return [step["kernel"] for step in steps if step["kind"] in ("map", "reduce")]

    return kernels_after_checking


def operands(shape, dtype, has_specials=True):
    rng = np.random.default_rng([SEED, shape[-1]])
    x, y, g = ((rng.normal(size=own) * 2).astype(dtype) for own in (shape, shape, shape[-1]))
    if has_specials and "float" in dtype:
        x[0].flat[rng.integers(x[0].size)], x[-1].flat[-1] = np.nan, -np.inf
    return {"x": x, "y": y, "g": g}


LAYER_NORM = "(x - mean(x, axis=-1, keepdims=True)) / sqrt(var(x, axis=-1, keepdims=True) + 1) * g + 1"
RMS_NORM = "h = x + y\nh / sqrt(mean(h * h, axis=-1, keepdims=True) + 1) * g, h"
SOFTMAX = "softmax(x, axis=-1)"


@pytest.mark.parametrize(
    "length, rows, dtype, program",
    [
        (8, 300, "float32", SOFTMAX),
        (13, 70, "float64", LAYER_NORM),
        (100, 67, "bfloat16", RMS_NORM),
        (1024, 9, "float16", LAYER_NORM),
        (1030, 5, "float16", "x - logsumexp(x, axis=-1, keepdims=True)"),
        (3001, 5, "float32", LAYER_NORM),
        (8192, 4, "float32", SOFTMAX),
        (20004, 4, "float32", LAYER_NORM),
        (50257, 4, "float16", SOFTMAX),
    ],
)
def test_lengths_of_rows(daemon, check, length, rows, dtype, program):
    inputs = operands((rows_for(daemon, length, rows), length), dtype)
    assert set(check(program, inputs)) == {"chain"}


PROGRAMS = [
    (
        "softmax(where(arange(40) <= arange(7)[:, None], x[:, 1:, 1:41] / 2, -inf) + g[::-1][:40], axis=2)",
        "float32",
    ),
    (
        "d = x - max(x, axis=2, keepdims=True)\nd / exp(min(d, axis=2, keepdims=True) / 9), sum(d, axis=2)",
        "float32",
    ),
    ("x * argmax(x, axis=2, keepdims=True) + sum(y, axis=2, keepdims=True) * y[:, :, :1]", "int32"),
    ("x[::-1, :, ::-1] / (norm(x[::-1, :, ::-1], axis=2, keepdims=True) + 1) > y[0]", "float64"),
    ("repeat 3 { x = x - max(x, axis=2, keepdims=True) + y }\nx", "float32"),
]


@pytest.mark.parametrize("program, dtype", PROGRAMS)
def test_programs(daemon, check, program, dtype):
    assert "chain" in check(program, operands((rows_for(daemon, 280, 3), 8, 44), dtype))


@pytest.mark.parametrize(
    "shape, dtype, program",
    [
        ((2, 119), "float32", "softmax(x, axis=1)"),
        ((100, 9), "float16", "softmax(x[:, :, 1:], axis=1) + g[1:]"),
        ((24, 24), "float32", "x - max(x, axis=2)[:, None]"),
        ((3, 2), "float64", "(x - mean(y, axis=1, keepdims=True)) * var(x, axis=1, keepdims=True)"),
        ((4, 50), "float32", "mean(x, axis=1)"),
        ((7, 5), "float16", "norm(x[:, :, 1:], axis=2)"),
    ],
)
def test_short_rows_along_any_axis(daemon, check, shape, dtype, program):
    inputs = operands((rows_for(daemon, shape[0] * (shape[1] - 1), 45), *shape), dtype)
    assert set(check(program, inputs)) == {"chain"}


def test_a_chain_between_products_keeps_its_arrays_apart(daemon, check):
    inputs = operands((rows_for(daemon, 64, 600), 64), "float32")
    inputs["y"] = inputs["y"].round()
    program = "e = exp(relu(y @ y[:64]) / 64)\nsoftmax(e @ abs(y[:64]) / 1e6 + e * 0, axis=1) @ abs(y[:64])"
    assert "chain" in check(program, inputs)


@pytest.mark.parametrize(
    "program",
    [
        "x - max(x, axis=0)",
        "x - max(x, axis=1)",
        "x - max(x, axis=1)[::-1, None]",
        "x.T - max(x, axis=1, keepdims=True)",
    ],
)
def test_steps_that_mix_rows_are_no_chain(daemon, check, program):
    side = 4100 if daemon.backend == "cuda" else 130
    assert "chain" not in check(program, operands((side, side), "float32", False))


def test_one_chain_serves_many_numbers_of_rows(daemon, plain):
    for more in 0, 1, 5, 9:
        inputs = operands((rows_for(daemon, 48, 35) + more, 2, 24), "float32")
        del inputs["y"]
        assert_same(daemon, plain, LAYER_NORM, inputs)
    steps = daemon.form_job(LAYER_NORM, inputs, explain=True).json["steps"]
    assert "chain" in [step["kernel"] for step in steps]


def test_a_deterministic_job_takes_no_chain(daemon):
    daemon.put("x", np.ones((rows_for(daemon, 64, 9), 64), "float32"))
    steps = daemon.job(SOFTMAX, explain=True, deterministic=True).json["steps"]
    assert not any("one kernel runs steps" in step["why"] for step in steps)

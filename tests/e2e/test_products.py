import numpy as np
import pytest

from harness import DTYPES

# (m, k, n): around the limits of the small, the skinny and the library's kernels.
SIZES = [(1, 1, 1), (4, 4, 4), (3, 17, 5), (64, 64, 64), (127, 128, 65), (128, 129, 128), (200, 70, 300)]
SIZES += [(1, 700, 513), (513, 700, 1), (5, 1030, 260), (260, 1030, 7), (5003, 9, 1), (2, 40001, 1)]
SIZES += [(2, 400, 512), (512, 400, 8), (513, 700, 2)]

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@each_dtype
def test_sizes(differential, dtype):
    for m, k, n in SIZES:
        inputs = {"a": differential.whole((m, k), dtype), "b": differential.whole((k, n), dtype)}
        for resident in ("a", "b"):
            differential.add("a @ b", inputs, [resident])
    differential.check()


@each_dtype
def test_every_bit_of_the_operands_counts(differential, dtype):
    """Neither TF32 for float32, nor floats for integers."""
    for m, k, n in ((2, 3, 2), (64, 64, 64), (150, 140, 130), (1, 300, 200)):
        a, b = differential.real((m, k), dtype), differential.real((k, n), dtype)
        differential.add("a @ b", {"a": a, "b": b})
    differential.check()


@pytest.mark.parametrize("n", [6, 140])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_views(differential, dtype, n):
    inputs = {name: differential.whole((n, n), dtype, 2) for name in "AB"} | {
        "v": differential.whole(n, dtype)
    }
    expressions = [
        "A.T @ B",
        "A @ B.T",
        "A.T @ B.T",
        "A @ A",
        "A[1:, 1:] @ B[:-1, 3:]",
        "A[::2, ::2] @ B[1::2]",
    ]
    expressions += ["A[::-1, ::-2] @ v[::-2]", "A[:, ::-1].T @ A[::-1, 1:3]", "v @ v[::-1]", "A @ B[:, 1]"]
    expressions += ["v @ A", "v @ A.T", "A @ v[:, None]", "v[None] @ v[:, None]", "v[:, None] @ v[None]"]
    differential.add_each([*expressions, "relu(A @ B + v)", "A @ (B @ v)", "(A - 1) @ abs(B)"], **inputs)
    differential.check()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int64"])
def test_batches(differential, dtype):
    shapes = {"a": (3, 5, 7), "b": (3, 7, 2), "c": (2, 1, 7, 4), "M": (7, 5), "v": (7,), "big": (2, 130, 130)}
    expressions = [
        "a @ b",
        "a @ c",
        "a @ M",
        "M @ a",
        "a @ v",
        "v @ c",
        "a[::-1] @ b",
        "a[:1] @ b",
        "big @ big",
    ]
    expressions += ["transpose(b, (0, 2, 1)) @ b", "matmul(a, b)", "dot(a, v)", "dot(M.T, M)", "dot(v, v)"]
    inputs = {name: differential.whole(shape, dtype) for name, shape in shapes.items()}
    differential.add_each([*expressions, "dot(v, 2)", "outer(v, M)"], **inputs)
    differential.check()


@each_dtype
def test_a_size_of_zero(differential, dtype):
    expressions = [
        "a[:, :0] @ a[:0]",
        "a[:0] @ a",
        "a @ a[:, :0]",
        "a[0, :0] @ a[0, :0]",
        "a[:, :0] @ a[:0] + 4",
    ]
    expressions += ["b[:, :, :0] @ b[:, :0]", "b[:0] @ b[:0]"]
    differential.add_each(expressions, a=np.ones((3, 3), dtype), b=np.ones((2, 3, 3), dtype))
    differential.check()


def test_mixed_dtypes(differential):
    inputs = {f"x_{dtype}": differential.whole((5, 5), dtype) for dtype in DTYPES}
    differential.add_each(
        [f"{a} @ {b}" for a in inputs for b in ("x_float16", "x_float32", "x_int32")], **inputs
    )
    differential.check()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan_and_infinities_spread(differential, dtype):
    for m, k, n in ((9, 5, 9), (140, 150, 130), (1, 300, 200), (200, 300, 1)):
        a, b = differential.whole((m, k), dtype), differential.whole((k, n), dtype)
        differential.add("a @ b", {"a": differential.spiked(a), "b": b})
        differential.add("a @ b", {"a": a, "b": differential.spiked(b)})
    differential.check()


def test_tf32_is_close(daemon):
    a = np.random.default_rng(0).standard_normal((200, 200), "float32")
    (product,) = daemon.form_job("a @ a", {"a": a}, precision="tf32", format="safetensors").outputs
    assert (abs(product - a.astype("float64") @ a) < 2.0**-10 * (abs(a) @ abs(a))).all()


def test_a_stream_of_small_products_sees_each_new_operand(daemon):
    """On CUDA one kernel takes them all, and the same addresses come back with other values."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        weights = rng.integers(-4, 5, (8, 8)).astype("float32")
        daemon.put("W", weights)
        for x in rng.integers(-4, 5, (5, 4, 8)).astype("float32"):
            assert np.array_equal(daemon.eval("x @ W", x=x), x @ weights)


@pytest.mark.large
@pytest.mark.parametrize("a_shape, a", [("(n, n)", "a"), ("(n, n)", "a.T"), ("(3, n // 3, n)", "a")])
def test_a_product_in_sections(daemon, a_shape, a):
    n = 3300 if daemon.backend == "cpu" else 10500
    weights = np.random.default_rng(0).integers(1, 100, n).astype("float64")
    program = f"""
        a = reshape(astype(arange(n * n) % 7 - 3, float32), {a_shape})
        b = reshape(astype(arange(n * n) % 11 - 5, float32), (n, n))
        ravel(sum(({a} @ b) * weights, axis=-1))"""
    steps = daemon.job(program, {"n": n, "weights": weights}, explain=True).ok().json["steps"]
    assert any(step["kind"] == "gemm" and "sections)" in step["summary"] for step in steps)
    left, right = ((np.arange(n * n) % period - period // 2).reshape(n, n) for period in (7, 11))
    expected = (left.T if a == "a.T" else left) @ (right @ weights)
    assert np.array_equal(daemon.eval(program, n=n, weights=weights), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int32", "bool"])
def test_a_one_hot_product_is_a_scatter(differential, dtype):
    """Some ids name no class. An infinity spoils every class but its own, as 0 * inf does."""
    n, daemon = 16400, differential.daemon
    x = differential.spiked(differential.whole((n, 7), dtype), count=5)
    inputs = {"x": x, "ids": differential.rng.integers(-3, 262, n, np.int32)}
    programs = [
        f"astype(ids[:, None] == arange(256), {dtype}).T @ x",
        "(arange(259)[2:, None] == ids[::-1]) @ x",
        "x.T @ (ids[:, None] == arange(256))",
        "x[:, 0] @ (ids[:, None] == arange(257))",
    ]
    for program in programs:
        steps = daemon.form_job(program, inputs, explain=True).json["steps"]
        assert "gemm" not in {step["kind"] for step in steps}, program
    counts = [
        f"sum(astype(ids[:, None] == arange(256), {dtype}), axis=0)",
        "mean(arange(259)[2:, None] == ids[::-1], axis=1, keepdims=True)",
    ]
    for program in counts:
        steps = daemon.form_job(program, inputs, explain=True).json["steps"]
        assert "tally" in {step["kind"] for step in steps}, program
    differential.add_each(counts, **inputs)
    differential.add(programs[0], inputs, deterministic=True)
    differential.add_each([*programs, "(arange(256)[::-1, None] == ids) @ x"], **inputs)
    differential.check()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_one_hot_sum_that_overflows_spoils_no_other_class(daemon, dtype):
    ids = np.arange(2**14) % 256
    x = np.where(ids == 5, np.finfo(dtype).max, 1).astype(dtype)
    inputs = {"ids": ids, "x": x}
    (sums,) = daemon.form_job("x @ (ids[:, None] == arange(256))", inputs, format="safetensors").ok().outputs
    np.testing.assert_array_equal(sums, np.where(np.arange(256) == 5, np.inf, 64))

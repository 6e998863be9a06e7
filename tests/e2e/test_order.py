import numpy as np
import pytest

from harness import DTYPES
from samples import edge_values

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def orderings(shape):
    expressions = [f"{name}(x{axis})" for name in ("sort", "argsort") for axis in ("", ", axis=0")]
    counts = sorted({min(k, shape[-1]) for k in (1, 3, 10, 100, 3000)})
    return expressions + [f"{name}(x, {k})" for name in ("topk", "argtopk") for k in counts]


@each_dtype
def test_edge_values_and_ties(differential, dtype):
    for shape in ((5, 7), (3, 2500)):
        x = differential.rng.choice(edge_values(dtype), shape)
        differential.add_each(orderings(shape), x=x)
    differential.check()


@pytest.mark.parametrize(
    "shape", [(1,), (33,), (150001,), (3000, 5), (40, 1025), (2, 70001), (3, 4, 5)], ids=str
)
def test_sizes(differential, shape):
    x = differential.spiked(differential.real(shape, "float32"))
    for variant in (x, differential.whole(shape, "float32"), np.sort(x)):
        differential.add_each(orderings(shape), x=variant)
    differential.check()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_top_of_many_halves(daemon, dtype):
    """The larger is made in strips."""
    for rows in 33, 1025:
        program = f"""
            x = {dtype}((arange(1 << 17) + arange({rows})[:, None]) % 65521 == 0) * 3 - 1
            float32(topk(x, 3)), argtopk(x, 3)"""
        values, positions = daemon.eval(program)
        first = -np.arange(rows) % 65521
        is_third = first + 2 * 65521 < 1 << 17
        third = np.where(is_third, first + 2 * 65521, first == 0)
        assert np.array_equal(positions, np.stack([first, first + 65521, third], 1))
        assert np.array_equal(values, np.stack([first * 0 + 2, first * 0 + 2, is_third * 3 - 1], 1))


def test_views_and_empty_arrays(differential):
    expressions = [
        "sort(x.T)",
        "argsort(x[::-1, ::2], axis=-2)",
        "topk(-x[:, ::-1], 2)",
        "sort(x, axis=None)",
    ]
    expressions += ["sort(x[:0])", "argsort(x[:, :0])", "topk(x[:0], 2)", "argtopk(x, 0)"]
    differential.add_each(expressions, x=differential.whole((6, 9), "float64"))
    differential.check()


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind != "b"], ids=str)
def test_quantiles(differential, dtype):
    expressions = ["quantile(x, [0, 0.25, 0.5, 0.75, 1])", "quantile(x, 0.3)", "quantile(x, q, axis=0)"]
    expressions += ["quantile(x, 0.5, axis=-1, keepdims=True)"]
    for shape in ((1, 1), (4, 5), (9, 3001)):
        x = differential.real(shape, dtype)
        for variant in (x, differential.spiked(x, [np.nan], 1)):
            differential.add_each(expressions, x=variant, q=[0.9, 0.125])
    differential.check()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_quantiles_of_values_whose_sum_or_gap_overflows(daemon, dtype):
    top = np.finfo(dtype).max
    x = np.array([-top, top, top, np.inf], dtype)
    median, quantiles = daemon.eval("median(x), quantile(x[:2], [0, 0.25, 0.5, 1])", x=x)
    assert median == top
    np.testing.assert_allclose(quantiles, [-top, -top / 2, 0, top], rtol=1e-6)
    assert daemon.eval("quantile(x[1:], [0.5, 0.75, 1])", x=x).tolist() == [top, np.inf, np.inf]

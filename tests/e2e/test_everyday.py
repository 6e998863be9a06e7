"""NumPy's everyday calls. Each is Python too, and runs on several kinds of input: it must give what NumPy
gives, in the same dtype, or be refused where NumPy raises."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from harness import Refusal

SHAPES = {"A": (4, 6), "B": (4, 6), "Q": (6, 6), "T": (3, 4, 6), "u": (4,), "v": (6,), "w": (6,), "p": (3,)}
FIXED = {
    "mask": np.arange(24).reshape(4, 6) % 5 > 1,
    "ids": np.array([3, 0, 2], np.int32),
    "grid": np.array([-3, -1.5, 0, 0.5, 2, 6]),
    "share": np.array([0, 0.1, 0.25, 0.5, 0.625, 0.9, 1]),
    "weights": np.array([1, 3, 2, 1, 4, 2]),
}
KINDS = ["float64", "float32", "int32", "uint8", "bool", "complex128", "nan", "empty", "strided", "selected"]
METHODS = """lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation
    interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"""

# Each table has the kinds of input that it leaves out, and its calls, without `np.`.
TABLES = {
    "rearranging": ("", """
        flip(T); flip(T, 1); flip(T, (0, -1)); flipud(A); fliplr(A); fliplr(v); flip(A, (1, 1)); rot90(A)
        rot90(A, 2); rot90(T, -1, (1, 2)); rot90(T, 5, (2, 0)); rot90(A, 4); rot90(v); roll(A, 2)
        roll(A, -7, 1); roll(T, (1, 2), (0, 2)); roll(A, 1, (0, 1)); roll(A, (1, 2), 1); roll(v, 6)
        roll(A, ids[0], 1); roll(A, ids[::2], (1, 0)); roll(A, (1, 2, 3), (0, 1)); tile(v, 2)
        tile(v, (2, 1, 2)); tile(T, (2, 1)); tile(A, 0); tile(A, ()); tile(u, -1)
        tile(T.reshape(3, 2, 2, 2, -1), (2, 2, 2, 2, 2)); resize(A, (5, 7)); resize(v, 4); moveaxis(T, 0, -1)
        moveaxis(T, (0, 1), (2, 0)); moveaxis(T, (0, 1), 2); moveaxis(T, 3, 0); expand_dims(A, 1)
        expand_dims(A, (0, -1)); expand_dims(v, (2, 0)); expand_dims(v, (0, 0)); expand_dims(v, 2)
        reshape(T, (-1, 2, 3), order="F"); ravel(A, "F"); A.flatten("C"); copy(A, "K"); array(v, ndmin=3)
        broadcast_arrays(A, v, u[:, None]); broadcast_arrays(A, u); atleast_1d(A.sum()); atleast_2d(v, A, T)
        atleast_3d(A.sum(), v, A, T); diagonal(A); diagonal(T, 1, 2, 1); diagonal(T, -2, 0, -1)
        diagonal(A, 9); diagonal(v); diagonal(A, 0, 1, 1); diagflat(A[:2, :2], -1); tril(A); triu(A)
        tril(T, -1); triu(T, 2); triu(v); tril(A, ids[2]); tril(A, 9); triu(A.sum())
    """),
    "joining": ("", """
        concatenate([A, B], 1, dtype=complex); stack([v, w], -1, dtype=complex); vstack([A, v], dtype=complex)
        concat([A, v], axis=None); dstack([A, B]); dstack([v, w]); column_stack([u, A]); column_stack([v, w])
        block([[A, B], [Q, Q]]); block([v, w]); block([[v], [w]]); block([[T, T]]); block([[A], B])
        append(A, v); append(A, B, 0); append(A, v, 0); unstack(T); unstack(A, axis=0); unstack(T, axis=-2)
        split(A, 2); split(A, 3, 1); split(A, 3); split(v, [1, 4, 9]); split(v, [4, 2]); split(v, 0)
        array_split(v, 4); array_split(u, 6); hsplit(A, 2); hsplit(v, [2]); vsplit(T, 3); dsplit(T, 2)
        insert(u, 1, 1); insert(A, -1, v, 0); insert(A, 2, B, 0); insert(u, ids, p); insert(A, [1, 1], 0, 0)
        insert(A, [0], u[:, None], 1); insert(u, 5, 1); insert(u, 4, p); delete(u, 1); delete(A, -1, 0)
        delete(A, ids, 0); delete(u, [0, 0]); delete(u, 4); delete(u, mask[:, 2])
    """),
    "like": ("", """
        full_like(A, 1); full_like(A, 2.5, float32); full_like(A, v); full_like(v, 1, shape=(2, 3))
        full_like(v, A); zeros_like(A, shape=3); ones_like(T, bool); zeros_like(A, complex64)
        empty_like(A).shape; meshgrid(u, v); meshgrid(u, v, p, indexing="ij"); meshgrid(u, v, p, sparse=True)
        meshgrid(A); meshgrid(u, v, indexing="yx"); vander(v); vander(v, 3, True); vander(u, 0); vander(A)
    """),
    "spacing": ("bool", """
        linspace(u, u[::-1], 4, dtype=None); linspace(u[0], v, 3, False, dtype=None, axis=-1)
        linspace(u[0], u[1], 5, retstep=True, dtype=None)
    """),
    "products": ("", """
        dot(A, v); dot(A, T.mT); dot(v, T.mT); dot(u[0], A); dot(A, B); inner(A, B); inner(T, v)
        inner(A, u[1]); outer(A, v); vdot(A, B); vdot(u, v); vecdot(A, v); vecdot(T, B, axis=-2)
        vecdot(A, v[:1]); vecdot(u, u); matvec(T, v); matvec(T, B[:3]); vecmat(u, T); vecmat(v, v)
        tensordot(T, A); tensordot(A, Q, 1); tensordot(u, v, 0); tensordot(T, T, ([2, 0], [2, 0]))
        tensordot(A, B, (0, 0)); tensordot(A, Q); trace(A); trace(T, 1, 1, 2); trace(Q, -2, dtype=complex)
        kron(A, B); kron(v, A); kron(T, u); kron(u[0], v)
    """),
    "einsum": ("", """
        einsum("ij,jk", A, Q); einsum("ij,kj->ki", A, B); einsum("ij,ij", A, B); einsum("ij,ij->j", A, B)
        einsum("ii", Q); einsum("ii->i", Q); einsum("ji", A); einsum("ij->", A); einsum("i,j", u, v)
        einsum("bij,bkj->bik", T, T); einsum("bij,j->ib", T, v); einsum("ij,jj,j->i", A, Q, v)
        einsum("...j,...j", T, A); einsum("...j,jk", T, Q); einsum("i...,i...->...", A, u)
        einsum("b...->...b", T); einsum("aab->ba", T[:, :3]); einsum("aaa", T[:, :3, :3])
        einsum("abab->ba", T.reshape(3, 4, 3, -1)[:, :2]); einsum("ij,jk,kl,l->i", A, Q, Q, v)
        einsum("ij,ik,il->jkl", A, B, A); einsum("i,j,ij,", u, v, A, u[0]); einsum("ij,jk", A[:, :1], Q)
        einsum("ij,ij->ij", A[:1], B); einsum("ij,kl->ik", A, Q); einsum("bA", A)
        einsum(" i j , j -> i ", A, v, optimize=True); einsum("ij,j", A, v, dtype=complex); einsum("", u[0])
        einsum(A, [0, 1], Q, [1, 2]); einsum(T, [..., 7], v, [7], [...]); einsum(Q, [0, 0], [0])
        einsum("ij,jk", A, B); einsum("ii", A); einsum("i", A); einsum("ijk", A); einsum("ij->k", A)
        einsum("ij->ii", A); einsum("ij,jk", A); einsum("ij", A, B); einsum("...j->j", T); einsum("i.j", A)
        einsum("i-j", A); einsum("......", A); einsum("ij->i->", A); einsum("ij->i,j", A); einsum(A, [0, 52])
    """),
    "totals": ("", """
        sum(A, initial=5); sum(A, 1, where=mask); sum(T, (0, 2), keepdims=True, where=mask, initial=1)
        prod(A, 0, where=mask, initial=2); sum(A, where=True); sum(A, where=mask.T); sum(A, where=grid)
        mean(A, 0, where=mask); mean(A, where=False); var(A, 1, where=mask, ddof=1)
        std(T, (0, 1), where=mask); var(A, correction=1); std(A, 0, correction=1.5)
        var(A, ddof=1, correction=1); var(A, 1, mean=mean(A, 1, keepdims=True)); any(A, 0, where=mask)
        all(A, 1, where=mask); cumprod(A); cumprod(A, 0); cumprod(T, -1)
        cumulative_sum(v, include_initial=True); cumulative_sum(A, axis=1, dtype=complex)
        cumulative_prod(T, axis=-2, include_initial=True); count_nonzero(A)
        count_nonzero(T, (0, 1), keepdims=True); diff(A); diff(A, 2, 0); diff(v, 0); diff(v, 9)
        diff(A, prepend=B, append=B[:, :1]); diff(v, prepend=0); diff(v, -1); diff(u[0]); nansum(A)
        nansum(A, 1, keepdims=True); nanprod(A, 0); nanmean(A, 0); nanmean(T, where=mask); nanvar(A, 0)
        nanvar(A, 1, ddof=5); nanstd(T, (1, 2), ddof=1, keepdims=True); nancumsum(A, 1); nancumprod(v)
        average(A); average(A, 1, weights); average(u, 0, returned=True)
        average(T, (2, 1), mask.T + 1, True, keepdims=True); average(A, weights=mask); average(A, 0, weights)
        average(u, weights=zeros(4))
    """),
    "extremes": ("complex128", """
        max(A, initial=1); min(A, 1, initial=1); max(A, 0, where=mask, initial=0); min(A, where=mask)
        nanmin(A); nanmax(A, 0); nanmin(T, (0, 2), keepdims=True); nanmax(A, 1, initial=1); nanargmin(A)
        nanargmax(A, 1); nanargmin(A, 0); nanargmax(T, -1, keepdims=True); sort(A, kind="stable")
        argsort(A, 0, stable=True); argsort(u[0]); lexsort((v, weights)); lexsort(A); lexsort((A, mask), 0)
        lexsort((u, v)); partition(u, 2)[2]; partition(A, [0, -1], 0)[::3]; partition(u, 4)
        u[argpartition(u, -2)[-2]]; argpartition(u, -5)
    """),
    "quantiles": ("complex128 bool empty", """
        median(A, 0); median(T, (2, 0), keepdims=True); median(p); nanmedian(A); nanmedian(A, 0)
        nanmedian(T, 2); quantile(A, 0.3); quantile(T, share, 1)
        percentile(A, 100 * share[1:].reshape(2, 3), 1, keepdims=True); nanquantile(A, 0.3, 0)
        nanpercentile(T, 100 * share, (0, 2)); quantile(A, 1.5); percentile(A, -1)
        quantile(A, share, 1, method="sideways"); nanquantile(A, share, 1, method="lower"); ptp(A); ptp(T, 1)
    """ + "; ".join(
        f"quantile({x}, share, -1, method={method!r})"
        for x in ("A", "u", "p")
        for method in METHODS.split()
    )),
    "norms": ("empty", """
        linalg.norm(T); linalg.norm(v, 0); linalg.norm(A, -1.5, 0); linalg.norm(A, 1); linalg.norm(A, -inf)
        linalg.norm(T, inf, (2, 0), True); linalg.norm(T, "fro", (0, 1)); linalg.norm(T, 1); linalg.norm(A, 3)
        linalg.vector_norm(T, ord=1); linalg.vector_norm(T, axis=(0, 2), ord=inf, keepdims=True)
        linalg.vector_norm(A, ord=3); linalg.norm(v, "nuc")
    """),
    "elementwise": ("bool", """
        round(A, 1); round(A * 9, -1); around(A); nan_to_num(A)
        nan_to_num(A / B, nan=-1, posinf=9, neginf=-9); nan_to_num(A / zeros_like(A)); isclose(A, B)
        isclose(A, B, 0.5, 1); isclose(A, A + 1e-9, equal_nan=True); isclose(A / 0, B / 0); allclose(A, A)
        allclose(A, A, equal_nan=True); array_equal(A, A); array_equal(A, v)
        array_equal(A, A, equal_nan=True); select([mask, A == B], [A, v], 7); select([mask], [A, B])
        select([grid], [A]); choose(mask * 1, [A, B]); choose(weights, [v, w], mode="wrap")
        choose(weights, [v, w]); sinc(A); float_power(A, 2); ediff1d(A); cross(p, u[:3])
        cross(A[:, :3], p, axisc=0); cross(u, u); cross(T, T[::-1], axis=0)
    """),
    "real": ("complex128", """
        isposinf(A / 0); isneginf(A / 0); deg2rad(A); degrees(A); divmod(A, v); modf(A); modf(A / 0); fabs(A)
        frexp(A); frexp(A / 0); logaddexp2(A, B); ldexp(A, weights - 3); ldexp(A, grid)
        clip(A, a_min=A[0], a_max=True)
    """),
    "whole": ("complex128 bool", """
        gcd(A, B); gcd(A, 12); lcm(A, v); lcm(A, 0); bitwise_count(A); gcd(A, weights)
    """),
    "samples": ("bool uint8 empty", """
        cov(A); cov(v); cov(v, w); cov(A, B, False); cov(A, bias=True); cov(A, ddof=2); cov(T)
        cov(A[:1], rowvar=False); cov(A, fweights=weights); cov(A, fweights=weights, aweights=share[1:])
        cov(A, aweights=grid); corrcoef(A); corrcoef(v, w); corrcoef(A, rowvar=False); corrcoef(v)
        interp(share * 12 - 4, grid, v); interp(grid, grid, v); interp(share * 12 - 4, grid, v, -9, 9)
        interp(grid * 3, grid, v, period=7); interp(grid, [1], v[:1]); interp(share, grid, u)
        interp(A.real, grid, w); gradient(v); gradient(A); gradient(A, 2, 0.5); gradient(T, 3, axis=(0, 2))
        gradient(A, grid, axis=1); gradient(A, edge_order=2); gradient(v, grid, edge_order=2); gradient(v[:2])
        gradient(v[:1]); gradient(A, grid); trapezoid(A); trapezoid(A, grid); trapezoid(A, dx=0.5, axis=0)
        trapezoid(A, B, axis=0); polyval(p, A); polyval(v, u[0]); polyder(v); polyder(v, 2); polyder(p, 4)
    """),
    "sliding": ("", "; ".join(
        f'{name}({pair}, "{mode}")'
        for name in ("convolve", "correlate")
        for pair in ("v, p", "v, u", "u, v", "p, v", "v, w")
        for mode in ("full", "same", "valid")
    ) + '; convolve(v, u); correlate(v, u); convolve(A, u); correlate(v, u, "most")'),
    "fitting": ("bool empty nan", """
        polyfit(grid, v, 2); polyfit(grid, A.T, 1); polyfit(grid, v, 3, w=weights); polyfit(grid, u, 1)
    """),
    "polynomials": ("bool", """
        polyadd(v, p); polyadd(p, 2); polysub(p, v); polymul(v, p); polymul(pad(v, 2), p * 0)
        polyint(v); polyint(p, 2, [1, 2]); polyint(p, 0); polyint(p, 3, [1, 2])
    """),
    "roots": ("nan empty float32", """
        sort(roots(v + 0.5).real); sort(abs(roots(concatenate([[0], p + 0.5, [0, 0]])))); roots(p * 0).real
        roots(A)
    """),
    "odds and ends": ("", """
        trim_zeros(pad(v, (1, 2))); trim_zeros(v * 0); trim_zeros(pad(v, 2), "f"); trim_zeros(v, "x")
        trim_zeros(pad(v, 2), "b"); trim_zeros(pad(A, 1)); trim_zeros(pad(A, 1), axis=1); sort_complex(A)
        array_equiv(v, stack([v, v])); array_equiv(A, u); array_equiv(A, v); array_equiv(A, 1)
        diag_indices_from(Q); diag_indices_from(A); triu_indices_from(A, 1); tril_indices_from(A, -1)
        tril_indices_from(v); packbits(T); packbits(T != 0, 1, bitorder="little"); unpackbits(A)
        unpackbits(A, 0, count=11); unpackbits(v, count=-3, bitorder="little"); unpackbits(A, 1, count=50)
        spacing(A); spacing(A * 0) > 0; spacing(A) / spacing(abs(A)); i0(A); i0(grid * 6.1); i0(grid + 16)
    """),
    "borders": ("bool complex128 empty", """
        pad(A, 1, "mean"); pad(T, ((1, 0), (0, 2), (2, 1)), "maximum"); pad(v, (2, 1), "minimum")
        pad(A, [[2], [1]], "median"); pad(A, -1, "mean")
    """),
    "computed sizes": (" ".join(KINDS[1:]), """
        zeros(ids.max() + 1); full((2, ids[2]), 1.5); arange(ids[0]); arange(ids[2], ids.sum(), ids[2])
        v.reshape(ids[0], -1); eye(ids[0]); ones(-ids[0]); zeros(grid[0]); arange(0, 3, ids[1])
    """),
    "bins": ("bool complex128", """
        histogram(T, "auto"); histogram(T, "fd"); histogram(T, "sqrt", (0, 2)); histogram(T, "sturges")
        histogram(T, "rice"); histogram(T, "scott"); histogram(v * 0, "auto"); histogram(v, "none")
        histogram(v, "auto", weights=w); histogram_bin_edges(A, 4); histogram_bin_edges(A, "auto")
        histogram2d(v, w, 3); histogram2d(v, w, (2, 3), [[-1, 2], [0, 3]], weights=v)
        histogram2d(v, w, grid, density=True); histogram2d(v, w, [grid, 2]); histogram2d(v, u)
        histogramdd(A.T, 2)[0]; histogramdd([v, w], (1, 3))[1][1]; histogramdd(v)[0]; histogramdd(A, (1, 2))
    """),
    "angles": ("bool uint8 complex128", """
        unwrap(A * 3); unwrap(A, axis=0, period=4); unwrap(v * 3, 5.0); scipy.special.xlogy(A, B)
        scipy.special.logit(A / 8)
    """),
    "from nothing": (" ".join(KINDS[1:]), """
        linspace(0, 2, 5, endpoint=False); linspace(1, 2, 0); linspace(1, 2, 1, retstep=True)
        linspace(0, 1, -1); linspace(-3, 4, 5, dtype=int32); linspace(1j, 2, 3)
        linspace([0, 1], [[2], [5]], 3, axis=1); logspace(0, 2, 4); logspace(1, 3, 3, False, 2)
        logspace(0, 1, 3, base=weights, axis=-1); geomspace(1, 1000, 4); geomspace(-1, -16, 4, False)
        geomspace(weights, 9, 3, axis=1); geomspace(0, 1); geomspace(1j, 8j, 4); tri(3); tri(3, 5, -1, bool)
        tri(0); identity(3, int8); empty((2, 0), int8); indices((2, 3)); indices((2, 3), float32, True)
        indices(()); ix_(ids, [1, 0]); diag_indices(3); tril_indices(4); tril_indices(3, 1, 5)
        tril_indices(5, -2, 2); tril_indices(2, 7); tril_indices(2, -7); triu_indices(4, 1)
        triu_indices(5, -2, 3); triu_indices(0); broadcast_shapes((2, 1), 3, ())
        unravel_index(weights, (2, 3)); unravel_index(17, (2, 3, 4), "F"); unravel_index(weights, (2, 2))
        ravel_multi_index((ids, [1, 2, 0]), (4, 3)); ravel_multi_index((ids, ids), (4, 3))
        ravel_multi_index((ids, ids - 1), (2, 2), ("wrap", "clip"), "F"); unravel_index(grid, 9); hanning(5)
        hamming(4); blackman(6); bartlett(5); hanning(1); hamming(0); zeros(2, order="F")
        gcd(int64(-2**63), 2**62); gcd(uint64(2**64 - 2), uint64(6)); gcd(int8(-128), int8(96)); gcd(0, 0)
        ldexp(1e-300, 1500); ldexp(float32(3), -140); round(float16(1.26), 1); round(2.675, 2)
        frexp(nextafter(2.0**600, 0)); frexp(5e-324); frexp(float32(2**-140)); frexp(-1.7e308)
    """),
}  # fmt: skip


def inputs_of(kind):
    numbers = np.random.default_rng(7)
    inputs = {}
    for name, shape in SHAPES.items():
        x = numbers.integers(-16, 17, shape) / 4
        if kind == "nan":
            x[numbers.random(shape) < 0.15] = np.nan
            x[..., 4:5] = np.nan
        elif kind == "empty":
            x = x[tuple(slice(0 if size == 6 else None) for size in shape)]
        elif kind == "complex128":
            x = x + 1j * numbers.integers(-3, 4, shape)
        elif kind not in ("strided", "selected"):
            x = (abs(x) * 9 if kind == "uint8" else x > 0 if kind == "bool" else x * 2).astype(kind)
        inputs[name] = x
    return inputs | FIXED


def numpys_answer(text, inputs):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return eval(text, vars(np) | {"scipy": scipy}, inputs)
        except (ValueError, TypeError, IndexError, ZeroDivisionError):
            return None


def check(daemon, text, inputs, kind):
    expected = numpys_answer(text, inputs)
    used = {name: inputs[name] for name in compile(text, "", "eval").co_names if name in inputs}
    job = text.replace("scipy.special.", "")
    for name in sorted(SHAPES.keys() & used):
        if kind == "strided":
            used[name] = np.repeat(used[name], 2, 0)[::-1].T
            job = f"{name} = {name}.T[::-2]; {job}"
        elif kind == "selected":  # so that its size depends on values
            used[name] = np.repeat(used[name], 2, 0)
            used[f"of_{name}"] = np.arange(len(used[name])) % 2 == 1
            job = f"{name} = {name}[of_{name}]; {job}"
    try:
        outputs = daemon.job(job, used).outputs
    except Refusal as refusal:
        assert expected is None and refusal.status < 500, refusal
        return
    assert expected is not None, "NumPy refuses it"
    for output, wanted in zip(
        outputs, expected if isinstance(expected, tuple | list) else [expected], strict=True
    ):
        tolerance = 100 * np.finfo(output.dtype).resolution ** 0.9 if output.dtype.kind in "fc" else 0
        tolerance = min(tolerance, 2e-3)
        np.testing.assert_allclose(output, np.asarray(wanted), tolerance, tolerance, strict=True)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (table, kind)
        for table, (left_out, _) in TABLES.items()
        for kind in KINDS
        if kind not in left_out.split()
    ],
)
def test_calls_give_what_numpy_gives(daemon, table, kind):
    inputs, faults = inputs_of(kind), []
    for text in TABLES[table][1].strip().replace("\n", ";").split(";"):
        try:
            check(daemon, text.strip(), inputs, kind)
        except (AssertionError, ValueError) as fault:
            faults.append(f"{text.strip()}: {' '.join(str(fault).split())[:300]}")
    assert not faults, "\n".join(faults)


def steps_of(daemon, text, **inputs):
    return [step["kind"] for step in daemon.job(text, inputs, explain=True).json["steps"]]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64", "int8", "bool"])
def test_running_products_and_extremes(daemon, dtype):
    numbers = np.random.default_rng(2)
    for shape in ((1, 70001), (300, 9), (9, 300), (2, 0)):
        x = (numbers.integers(-99, 99, shape) + np.arange(shape[1]) // 50).astype(dtype)
        signs = numbers.choice([-1, 1], shape).astype(dtype)
        if x.dtype.kind == "f" and x.size:
            x[-1, -5] = np.nan
        for axis in (0, 1):
            text = f"cummax(x, {axis}), cummin(x, {axis}), cumprod(signs, {axis})"
            outputs = daemon.form_job(text, {"x": x, "signs": signs}, format="safetensors").outputs
            expected = np.maximum.accumulate(x, axis), np.minimum.accumulate(x, axis), signs.cumprod(axis)
            for output, wanted in zip(outputs, expected, strict=True):
                np.testing.assert_array_equal(output, wanted, strict=True)


def test_descending_sorts_are_stable(daemon):
    x = np.array([[2, 7, 2, 9, 7], [0, 0, 0, 1, 0]])
    values, order = daemon.eval("sort(x, descending=True), argsort(x, descending=True)", x=x)
    np.testing.assert_array_equal(values, -np.sort(-x))
    np.testing.assert_array_equal(order, np.argsort(-x, kind="stable"))


@pytest.mark.parametrize(
    "subscript", [":, :5", ":, -5:", "1, 2:9:3", "::-1, :-8:-1", "2, -9:-2", ":, 3", ":, :200", "1:, 295:305"]
)
def test_the_ends_of_a_sort(daemon, subscript):
    x = np.random.default_rng(3).integers(0, 40, (3, 600)).astype(np.float32)
    x[1, ::250] = np.nan
    values, order = daemon.eval(f"sort(x)[{subscript}], argsort(x)[{subscript}]", x=x)
    index = eval(f"np.s_[{subscript}]")
    np.testing.assert_array_equal(values, np.sort(x)[index])
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable")[index])


@pytest.mark.parametrize("text", ["argpartition(x, 9)[:9]", "argsort(x)[::-1][:9]"])
def test_the_end_of_a_sort_takes_no_memory_for_the_rest(start_daemon, text):
    daemon = start_daemon("--memory", 40 << 20)
    daemon.job("store x = rand(4000000)")
    assert len(daemon.eval(text)) == 9
    with pytest.raises(Refusal, match="memory"):
        daemon.eval("sum(argsort(x))")


def test_fill_diagonal(daemon):
    for shape, value in (((3, 5), 7), ((5, 3), [1, 2]), ((2, 2, 2), 1.5), ((0, 2), 1)):
        x = np.zeros(shape, np.float32)
        output = daemon.eval("fill_diagonal(x, value)", x=x, value=value)
        np.fill_diagonal(x, value)
        np.testing.assert_array_equal(output, x, strict=True)


@pytest.mark.parametrize(
    ("composite", "by_hand"),
    [
        ('einsum("ij,jk,k", A, A, v)', "A @ (A @ v)"),
        ('einsum("ij,ij->i", A, A)', "sum(A * A, 1)"),
        ('einsum("bij,bkj->bik", T, T)', "T @ T.mT"),
        ('einsum("ni,ij,nj->n", A, A, A)', "sum((A @ A) * A, 1)"),
        ("tensordot(A, A, (0, 0))", "A.T @ A"),
        ("trace(A) + nansum(A)", "sum(diag(A)) + sum(where(isnan(A), 0, A))"),
        ("triu(flip(A)) + tile(v, (300, 1)) + isclose(A, v)", "A + v"),
        ("nanmax(A, 0)", "max(A, 0) + min(A, 0)"),
    ],
)
def test_a_composite_takes_the_steps_of_code_written_by_hand(daemon, composite, by_hand):
    daemon.job("store A = rand((300, 300)); store v = rand(300); store T = rand((8, 64, 64))")
    assert steps_of(daemon, composite) == steps_of(daemon, by_hand)


@pytest.mark.parametrize(
    "text",
    [
        'einsum("ni,nj,j->ni", x, x, x[0]), einsum("ni,nj", x, x), tensordot(x, x, (0, 0)), vecdot(x, x)',
        "nanmean(x, 0), nanstd(x, 0), nanmax(x), count_nonzero(x), average(x, 0, abs(x[:, 0])), cov(x.T)",
        "fliplr(x), roll(x, 1, 1), diff(x), tril(x), expand_dims(x, (0, 2)), tile(x, 2), cumprod(x, 1)",
        "quantile(x, 0.3, 1), nanmedian(x, 1), isclose(x, x[0]), full_like(x, 2), round(x, 1), outer(x, 2)",
    ],
)
def test_composites_share_a_plan_among_lengths(daemon, text):
    before = daemon.info()["plans"]["built"]
    for length in range(5, 12):
        x = np.random.default_rng(length).normal(size=(length, 3))
        for output, wanted in zip(daemon.eval(text, x=x), numpys_answer(text, {"x": x}), strict=True):
            np.testing.assert_allclose(output, wanted, atol=1e-12)
    assert daemon.info()["plans"]["built"] - before <= 2


def sparse_samples():
    numbers = np.random.default_rng(4)
    for dtype in ("float32", "int8", "uint64", "bool"):
        for shape, share in (((5, 7), 0.5), ((4, 3), 1), ((3, 4), 0), ((6,), 0.6)):
            for lowest, highest in ((-2, 3), (-3, 0), (1, 3)):
                stored = numbers.random(shape) < share
                values = numbers.integers(lowest, highest, stored.sum()).astype(
                    dtype
                )  # some are stored zeros
                yield scipy.sparse.csr_array((values, np.nonzero(stored)), shape)
    yield scipy.sparse.csr_array(np.array([[0, np.nan, -1], [2, 0, np.nan], [0, 0, 0]]))


@pytest.mark.parametrize("operand", ["S", "S.T", "(S * (S != 0))[::-1]"])
def test_extremes_of_sparse_arrays(daemon, operand):
    for S in sparse_samples():
        x = eval(operand, {"S": S.toarray()})
        calls = [
            (name, axis) for name in ("max", "min", "argmax", "argmin") for axis in (None, *range(S.ndim))
        ]
        outputs = daemon.eval(
            f"X = {operand}; " + ", ".join(f"X.{name}({axis})" for name, axis in calls), S=S
        )
        for (name, axis), output in zip(calls, outputs, strict=True):
            wanted = getattr(x, name)(axis)
            assert scipy.sparse.issparse(output) == (len(name) == 3 and wanted.ndim == 1)
            if scipy.sparse.issparse(output):
                assert output.nnz == np.count_nonzero(wanted)
                output = output.toarray()
            np.testing.assert_array_equal(output, wanted, f"{name}({axis}) of {x}", strict=True)


def test_nonzero_of_sparse_arrays(daemon):
    for S in sparse_samples():
        np.testing.assert_array_equal(daemon.job("S.T.nonzero()", {"S": S}).outputs, S.toarray().T.nonzero())


PARTS = {
    "d": np.array([1.5, 2, -1.5, 4, 0, 8], np.float32),
    "r": np.array([2, 0, 2, 1, 0, 0], np.int32),
    "c": np.array([1, 3, 1, 0, 0, 3], np.uint8),
    "S": scipy.sparse.csr_array(np.array([[0, 2.0], [3, 0]])),
}


def kron(a, b):
    return scipy.sparse.kron(a, b, "csr")  # in other formats it stores whole blocks


@pytest.mark.parametrize("deterministic", [False, True])
def test_building_sparse_arrays(daemon, deterministic):
    texts = """
        csr_array((d, (r, c)), shape=(3, 4)); coo_array((d > 0, (c, r)), (5, 3)); coo_array((d, (c,)), (9,))
        csr_array((r, (r, c)), (3, 4), dtype=float64); csr_array((d[:0], (r[:0], c[:0])), (2, 0))
        csr_array((c * 80, np.stack([r, r])), (3, 3)); csr_array((d, c, [0, 3, 3, 6]), (3, 4))
        csr_array((2, 3)); csr_array(S, dtype=int32); vstack([S, np.ones((1, 2))])
        hstack([np.eye(2), S], dtype=float32); csc_array((d, r, [0, 3, 3, 6]), (4, 3))
        csc_array((d, (r, c)), (3, 4)); S.maximum(S.T).max(0)
        csr_array((d[d > 0], (r[d > 0], c[d > 0])), (3, 4)); tril(S); triu(S, 1); tril(S, -1)
        triu(vstack([S, S, S]), -2); kron(S, S[:1]); kron(np.eye(3), S); diags_array(d + 9)
        diags_array(d[:4], offsets=-2); diags_array([d[:4], d[1:4]], offsets=[0, 1]); eye_array(3)
        diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(4, 5)); eye_array(2, 4, k=1, dtype=int8)
    """
    for text in texts.strip().replace("\n", ";").split(";"):
        wanted = (
            eval(text.strip(), vars(np) | vars(scipy.sparse) | {"np": np, "kron": kron}, PARTS).copy().tocsr()
        )
        wanted.sum_duplicates()
        (output,) = daemon.job(text, PARTS, deterministic=deterministic).outputs
        assert output.nnz == wanted.nnz and output.has_canonical_format, text
        np.testing.assert_array_equal(output.toarray(), wanted.toarray(), text, strict=True)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("csr_array((d, (r, c)), (2, 4))", "coordinate in r is out of range"),
        ("csr_array((d, (r - 1, c)), (3, 4))", "out of range"),
        ("csr_array((d, (r, c)), (0, 4))", "no room"),
        ("csr_array((d, (r, c)))", "give shape="),
        ("csr_array((d, (r, c[1:])), (3, 4))", "one coordinate for each"),
        ("csr_array((d, (d, c)), (3, 4))", "must be integers"),
        ("csr_array((d, (r,)), (3, 4))", "for each axis"),
        ("csr_array((d, c, [0, 7, 3, 6]), (3, 4))", "must rise"),
        ("csr_array((d, c, [1, 2, 3, 6]), (3, 4))", "must rise"),
        ("csr_array((d, c, [0, 2, 3, 5]), (3, 4))", "must rise"),
        ("csr_array((d, c, [0, 6]), (3, 4))", "4 offsets"),
        ("S[:0].max(0)", "empty"),
        ("sum(S, where=S.toarray() > 0)", "dense"),
    ],
)
def test_sparse_arrays_that_are_refused(daemon, text, says):
    with pytest.raises(Refusal, match=says):
        daemon.job(text, PARTS)


def test_copy_takes_no_dtype_for_an_order(daemon):
    with pytest.raises(Refusal, match="float32 is no order"):
        daemon.job("copy([1, 2], float32)")
    assert daemon.eval('copy([1, 2], "K")').tolist() == [1, 2]


def test_a_cross_product_takes_a_missing_third_value_as_zero(daemon):
    """As NumPy did before 2.5."""
    both, one = daemon.eval("cross([1, 2], [3, 5]), cross([[1, 2], [0, 1]], [3, 5, 7])")
    assert both == np.cross([1, 2, 0], [3, 5, 0])[2]
    np.testing.assert_array_equal(one, np.cross([[1, 2, 0], [0, 1, 0]], [3, 5, 7]))

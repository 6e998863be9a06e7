"""numpy.linalg, against NumPy. Factors that are not unique are checked by what they multiply to."""

from contextlib import ExitStack

import numpy as np
import pytest
import scipy.sparse

from harness import Daemon, Refusal, job_request, send_together
from twins import WIDE_DTYPES, assert_near, assert_twins, drawn, outputs

each_dtype = pytest.mark.parametrize("dtype", WIDE_DTYPES)
# On a GPU these reach the own kernel, the batched routines and the plain ones.
SQUARES = [(1, 1), (5, 5), (2, 3, 9, 9), (3, 33, 33), (70, 70), (0, 0), (2, 0, 0), (0, 3, 3)]
OBLONGS = [(1, 1), (6, 4), (4, 6), (2, 3, 7, 3), (2, 3, 7), (2, 5, 5), (45, 34), (3, 0), (0, 3), (0, 2, 3)]


def adjoint(a):
    return a.conj().mT


def eye_like(a):
    return np.broadcast_to(np.eye(a.shape[-1]), (*a.shape[:-2], a.shape[-1], a.shape[-1]))


def regular(shape, dtype):
    """Far from singular, and in need of pivots."""
    a = drawn(shape, dtype)
    return (a / (3 * np.sqrt(max(shape[-1], 1))) + eye_like(a)[..., ::-1]).astype(dtype)


def assert_orthonormal(q):
    assert_near(adjoint(q) @ q, eye_like(q))


@each_dtype
def test_solves_and_determinants(daemon, dtype):
    for shape in SQUARES:
        a, b = regular(shape, dtype), drawn((*shape[:-1], 2), dtype)
        calls = ["solve(a, b)", "solve(a.mT, v)", "inv(a)", "det(a)", "slogdet(a)"]
        assert_twins(daemon, *calls, a=a, b=b, v=drawn(shape[-1:], dtype))


def test_stacks_broadcast_and_dtypes_promote(daemon):
    calls = [
        "solve(a[0, 0], b)",
        "solve(a, b)",
        "solve(a[:1], b[0])",
        "solve(a, b[..., :0])",
        "solve(a, b * 1j)",
    ]
    calls += ["solve(a[..., ::-1, :], b[::2, :, ::-1])", "solve(i, a[0, 0, :2, 0])", "det(i)", "inv(i > 1)"]
    calls += ["det([[1, 2], [3, 4]])", "svdvals(i)", "eigvalsh(i)"]
    a, b = regular((2, 1, 4, 4), "float32"), drawn((3, 4, 5), "float32")
    assert_twins(daemon, *calls, a=a, b=b, i=np.array([[1, 2], [3, 4]], "int8"))


@each_dtype
def test_cholesky_reads_one_triangle(daemon, dtype):
    for shape in SQUARES:
        a = regular(shape, dtype)
        a, junk = a @ adjoint(a), np.triu(np.full(shape, np.nan, dtype), 1)
        assert_twins(daemon, "cholesky(a)", "cholesky(b, upper=True)", a=a + junk, b=a + junk.mT)


@each_dtype
def test_triangular_solves(daemon, dtype):
    options = ["", "lower=True", "trans='T'", "1, True", "trans='C', lower=True", "unit_diagonal=True"]
    for shape in ((4, 4), (3, 6, 6), (40, 40)):
        a, b = regular(shape, dtype)[..., ::-1], drawn((*shape[:-1], 3), dtype)
        assert_twins(daemon, *[f"solve_triangular(a, b, {option})" for option in options], a=a, b=b)


@each_dtype
def test_qr(daemon, dtype):
    for shape in OBLONGS:
        a = drawn(shape, dtype)
        for mode in ("reduced", "complete"):
            q, r = outputs(daemon, f"qr(a, '{mode}')", a=a)
            assert [(x.shape, x.dtype) for x in (q, r)] == [(x.shape, x.dtype) for x in np.linalg.qr(a, mode)]
            assert_orthonormal(q)
            assert_near(q @ np.triu(r), a)
            assert not np.tril(r, -1).any()
        assert_twins(daemon, "abs(qr(a, 'r'))", "abs(qr(a, 'raw')[0])", a=a)


@each_dtype
def test_eigh(daemon, dtype):
    for shape in SQUARES:
        a = drawn(shape, dtype)
        assert_twins(daemon, "eigvalsh(a)", "eigvalsh(a, 'U')", "eigh(a, UPLO='U')[0]", a=a)
        a += adjoint(a)
        w, v = outputs(daemon, "eigh(a)", a=a + np.triu(np.full(shape, np.nan, dtype), 1))
        assert_orthonormal(v)
        assert_near(v * w[..., None, :] @ adjoint(v), a)


@each_dtype
def test_eig(daemon, dtype):
    for shape in SQUARES:
        a = drawn(shape, dtype)
        w, v, alone = outputs(daemon, "w, v = eig(a); w, v, eigvals(a)", a=a)
        assert w.dtype == v.dtype == alone.dtype == np.result_type(a, 1j)
        assert_near(v * w[..., None, :], a @ v)
        assert_near(np.linalg.norm(v, axis=-2), np.ones(w.shape))
        for values in (w, alone):
            gaps = abs(values[..., None, :] - np.linalg.eigvals(a)[..., None]).min(-1, initial=1)
            assert_near(gaps / 10, np.zeros(w.shape))


@each_dtype
def test_svd(daemon, dtype):
    deficient = [drawn((n, 3), dtype) @ drawn((3, n), dtype) for n in (6, 128)]
    for a in (
        [drawn(shape, dtype) for shape in [*OBLONGS, (130, 128)]] + deficient + [np.zeros((2, 3, 3), dtype)]
    ) + [np.ones((128, 128), dtype)]:
        assert_twins(daemon, "svdvals(a)", "svd(a[..., ::-1], compute_uv=False)", a=a)
        for full in (False, True):
            u, s, vh = results = outputs(daemon, f"svd(a, {full})", a=a)
            assert [(x.shape, x.dtype) for x in results] == [
                (x.shape, x.dtype) for x in np.linalg.svd(a, full)
            ]
            assert_orthonormal(u)
            assert_orthonormal(adjoint(vh))
            k = s.shape[-1]
            assert_near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_what_is_made_of_the_svd(daemon, dtype):
    calls = ["pinv(a)", "pinv(a, 0.5)", "pinv(a, rtol=None)", "matrix_rank(a)", "matrix_rank(a, 1.5)"]
    calls += ["matrix_rank(a, rtol=0.5)", "matrix_norm(a)", "matrix_norm(a, ord=2, keepdims=True)"]
    calls += [f"matrix_norm(a, ord={order})" for order in ("'nuc'", 1, "inf")]
    least = [f"matrix_norm(a, ord={order})" for order in (-1, -2, "-inf")] + ["cond(a)", "cond(a, -2)"]
    for shape in ((6, 4), (2, 3, 7), (3, 0), (0, 2, 3)):
        assert_twins(daemon, *calls, *least * (0 not in shape), a=drawn(shape, dtype))
    a = regular((2, 4, 4), dtype)
    calls = ["pinv(a, hermitian=True)", "svd(a, hermitian=True)[1]", "matrix_rank(a, hermitian=True)"]
    calls += ["pinv(a, rtol=[0.0, 0.9])", "cond(a, 1)", "cond(a, 'fro')", "cond(a * 0)", "cond(a * 0, inf)"]
    assert_twins(daemon, *calls, "norm(a, 'nuc', (2, 0))", "norm(a, 1, (2, 0), True)", a=a + adjoint(a))
    assert_twins(
        daemon, "pinv(a)", "matrix_rank(a)", "matrix_rank(a[0])", a=np.outer([1, 2, 4], [1, 3]).astype(dtype)
    )


def test_norms_of_sparse_matrices(daemon):
    s = scipy.sparse.random_array((7, 5), density=0.4, format="csr", rng=1)
    for order in ("fro", "nuc", 1, -1, 2, np.inf):
        assert_near(daemon.eval(f"matrix_norm(s, ord={order!r})", s=s), np.linalg.norm(s.toarray(), order))


@each_dtype
def test_lstsq(daemon, dtype):
    for m, n in ((9, 4), (4, 4), (3, 5), (0, 2), (3, 0)):
        a, b = drawn((m, n), dtype), drawn((m, 2), dtype, 1)
        assert_twins(daemon, "lstsq(a, b)", "lstsq(a, b[:, 0], rcond=-1)", "lstsq(a, b, 0.7)", a=a, b=b)
    assert_twins(daemon, "lstsq(a, b)", a=drawn((6, 2), dtype)[:, [0, 1, 1]], b=drawn((6,), dtype))


def test_powers_chains_and_tensors(daemon):
    calls = [f"matrix_power({name}, {n})" for name in "ai" for n in (0, 1, 2, 7, -3)]
    calls += [
        "multi_dot([b.T, a[0], a[1], b])",
        "multi_dot([b[:, 0], a[0], b, b[0]])",
        "multi_dot([a[0], b])",
    ]
    calls += ["tensorinv(a[0].reshape(2, 3, 6))", "tensorinv(a[0].reshape(6, 3, 2), 1)"]
    calls += [
        "tensorsolve(a[0].reshape(6, 3, 2), b[:, 0])",
        "tensorsolve(a[0].reshape(2, 6, 3), b[:, 0], (0,))",
    ]
    a, b = regular((2, 6, 6), "float64"), drawn((6, 2), "float64")
    assert_twins(daemon, *calls, a=a, b=b, i=np.array([[1, 1], [1, 0]], "int32"))


@each_dtype
@pytest.mark.parametrize("n", [3, 40])
def test_nan_stays_in_its_matrix_or_fails_the_job(daemon, dtype, n):
    a = regular((3, n, n), dtype)
    a[1, n - 1, 0] = np.nan
    for text in ("inv(a)", "det(a)", "qr(a, 'r')"):
        (got,) = outputs(daemon, text, a=a)
        assert [np.isnan(item).any() for item in got] == [False, True, False], text
    for bad in (np.nan, np.inf):
        a[1, n - 1, 0] = bad
        for name in ("svd", "svdvals", "eig", "eigvals", "eigh", "eigvalsh", "pinv"):
            with pytest.raises(Refusal, match=f"the matrix in {name}\\(a\\) holds NaN or an infinity"):
                outputs(daemon, f"{name}(a)", a=a)
    assert "illegal value" not in daemon.log


@each_dtype
@pytest.mark.parametrize("n", [2, 40])
def test_a_singular_or_indefinite_matrix_fails_the_job(daemon, dtype, n):
    a = np.stack([np.eye(n, dtype=dtype)] * 3)
    a[1, -1, -1] = 0
    for text in (
        "solve(a, a)",
        "inv(a[1])",
        "matrix_power(a, -1)",
        "solve_triangular(a, a)",
        "inv(a)[0, 0, 0]",
    ):
        with pytest.raises(Refusal, match="bad_request.*the matrix is singular"):
            outputs(daemon, text, a=a)
    for text in ("cholesky(a)", "cholesky(-a[0], upper=True)"):
        with pytest.raises(Refusal, match="bad_request.*not positive definite"):
            outputs(daemon, text, a=a)
    assert_twins(daemon, "det(a)", "slogdet(a)", a=a)


def test_a_singular_matrix_fails_no_job_beside_it(daemon):
    with ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(12)]
        requests = [job_request("inv(a)", {"a": np.eye(2) * (i % 3)}, {}, as_form=False) for i in range(12)]
        for i, reply in enumerate(send_together(clients, requests)):
            assert reply.status == (200 if i % 3 else 400)
            assert not i % 3 or np.array_equal(reply.outputs[0], np.eye(2) / (i % 3))


LOOPS = """
    x = a; repeat 40 until max(abs(x @ x - a)) < 1e-13 { x = (x + solve(x, a)) / 2 }
    v = a[0]; repeat 5 { repeat 2 { v = inv(a) @ v }; v = irfft(rfft(v) * 2, len(v)) }
    m = a; repeat 3 { q, r = qr(m); m = r @ q }
    x, v, eigvalsh(m)"""


def check_loops(daemon):
    a = np.eye(5) + 0.1
    x, v, w = daemon.eval(LOOPS, a=a)
    assert_near(x @ x, a)
    assert_near(v, 32 * np.linalg.matrix_power(a, -10) @ a[0])
    assert_near(w, np.linalg.eigvalsh(a))
    program = "k = float64(3); t = 0 * a; repeat passes { t = t + inv(a * k); k = k - 1 }; t"
    assert_near(daemon.eval(program, a=a, passes=3), np.linalg.inv(a) * 11 / 6)
    with pytest.raises(Refusal, match="singular"):
        daemon.eval(program, a=a, passes=5)
    assert not daemon.eval("t = 0 * a; repeat 3 until sum(t) == 0 { t = t + inv(0 * a) }; t", a=a).any()


def test_routines_in_loops(daemon):
    check_loops(daemon)


def test_routines_on_a_device_that_asks_for_more_scratch():
    with Daemon("unruly") as daemon:
        check_loops(daemon)


def test_stacks_of_many_lengths(daemon):
    for length in (3, 4, 5, 6, 20):
        assert_twins(
            daemon, "inv(a) * 2", "a * det(a[0])", "fft(a, axis=0)", a=regular((length, 3, 3), "float64")
        )


def test_sizes_that_depend_on_values(daemon):
    calls = ["inv(a[keep])", "svdvals(a[:, 0][keep])", "fft(a[keep])", "lstsq(a[:, 0][keep], a[keep, 1, 0])"]
    for keep in ([1, 0, 1, 1, 1], [0, 1, 0, 0, 0], [0, 0, 0, 0, 0]):
        assert_twins(daemon, *calls, a=regular((5, 3, 3), "float64"), keep=np.array(keep, bool))


def test_assignments_around_a_routine(daemon):
    program = """
        x = a @ a; y = rfft(x); x[0] = 5; z = rfft(x)
        t = solve_triangular(x.T, x); x[1] = 7; t[2] = 1
        h = qr(x, 'raw')[0]; h[0] = 0; q = qr(x)[0]
        y, z, t, x, abs(h), abs(q[:, 0])"""
    a = regular((4, 4), "float64")
    x = a @ a
    y = np.fft.rfft(x)
    x[0] = 5
    z, t = np.fft.rfft(x), np.linalg.solve(np.triu(x.T), x)
    x[1], t[2] = 7, 1
    h = abs(np.linalg.qr(x, "raw")[0]) * (np.arange(4) > 0)[:, None]
    wanted = y, z, t, x, h, abs(np.linalg.qr(x)[0][:, 0])
    for got, want in zip(daemon.eval(program, a=a), wanted, strict=True):
        assert_near(got, want)


def test_a_timeout_stops_a_large_stack(daemon):
    with pytest.raises(Refusal, match="timeout"):
        daemon.job("sum(abs(eigvals(randn((400, 256, 256), seed=1))))", timeout_ms=300)
    assert daemon.info()["jobs"]["in_flight"] == 0


def test_a_stack_past_the_limit_of_a_grid(daemon):
    program = """
        a = randn((70001, 2, 2), float64, 1) + 9 * eye(2); z = a * 1j; p = a @ a.mT; c = cholesky(p)
        max(abs(inv(a) @ a - eye(2))), max(abs(inv(z) @ z - eye(2))), max(abs(c @ c.mT - p))"""
    assert max(daemon.eval(program)) < 1e-12


def test_workspace_counts_against_the_budget(start_daemon):
    daemon = start_daemon("--memory", 44 << 20)
    with pytest.raises(Refusal, match="out_of_memory"):
        daemon.eval("eigh(eye(1500))[0]")
    assert daemon.eval("sum(eigh(eye(50))[0])") == pytest.approx(50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inv(ones(3))", "not a matrix"),
        ("det(ones((2, 3)))", "not square"),
        ("solve(eye(2), ones(3))", "as many rows"),
        ("solve(ones((2, 2, 2)), ones((3, 2, 2)))", "broadcast"),
        ("inv(sparse(eye(2)))", "convert it with dense"),
        ("qr(eye(2), 'full')", "mode must be"),
        ("eigh(eye(2), 'X')", "UPLO must be"),
        ("matrix_norm(eye(2), ord=3)", "ord must be"),
        ("cond(ones((0, 0)))", "no condition number"),
        ("eigh(eye(20000))", "more than 16384"),
        ("svd(ones((100000, 2)))", "more than 2\\^30"),
    ],
)
def test_refusals(daemon, text, message):
    with pytest.raises(Refusal, match=message):
        daemon.eval(text)

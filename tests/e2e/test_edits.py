"""Stores that replace or append some rows of a large matrix, and joining sparse arrays."""

import re
from contextlib import ExitStack

import numpy as np
import pytest
import scipy.sparse

from harness import Daemon, Refusal, job_request, send_together

MIB = 1 << 20


def fetch(daemon, name):
    return daemon.form_job(name, format="safetensors").outputs[0]


def random_edit(rng, matrix):
    """An expression of E, its inputs, and what it gives."""
    text, inputs, matrix = "E", {}, matrix.copy()
    for step in range(rng.integers(1, 4)):
        count = int(rng.choice([0, 1, 2, 9, 300]))
        rows = rng.integers(0, 100, (count, *matrix.shape[1:])).astype(matrix.dtype)
        inputs[f"r{step}"] = rows
        if rng.random() < 0.4:
            text = f"concatenate([{text}, r{step}, E[:1]])"
            matrix = np.concatenate([matrix, rows, inputs.setdefault("first", matrix[:1].copy())])
        else:
            inputs.setdefault("first", matrix[:1].copy())
            reach = int(rng.choice([4, len(matrix)]))
            ids = inputs[f"i{step}"] = rng.integers(-reach, reach, count)
            text = f"put({text}, i{step}, r{step})"
            for index, row in zip(ids, rows, strict=True):
                matrix[index] = row
    del inputs["first"]
    return text, inputs, matrix


@pytest.mark.parametrize(
    ("shape", "dtype", "persist"),
    [
        ((4000, 96), "float32", False),
        ((4000, 96), "float32", True),
        ((170000, 7), "uint8", False),
        ((300000,), "int32", True),
        ((1 << 20,), "bool", False),
        ((9000, 5, 13), "float16", False),
    ],
)
def test_random_edits_agree_with_numpy_and_outlive_a_restart(backend, tmp_path, shape, dtype, persist):
    rng = np.random.default_rng(len(shape) + persist)
    matrix = rng.integers(0, 100, shape).astype(dtype)
    options = ("--state-dir", tmp_path, "--save", "20ms")
    with Daemon(backend, *options) as daemon:
        daemon.put("E", matrix, **({"persist": True} if persist else {}))
        for round_ in range(25):
            text, inputs, matrix = random_edit(rng, matrix)
            assert daemon.form_job(f"store E = {text}", inputs).json["stored"][0]["shape"] == list(
                matrix.shape
            )
            if round_ % 6 == 0:
                np.testing.assert_array_equal(fetch(daemon, "E"), matrix, text)
        if persist:
            daemon.kill()
    with Daemon(backend, *options) as daemon:
        np.testing.assert_array_equal(fetch(daemon, "E"), matrix)


def test_a_persisted_edit_writes_only_its_rows(backend, tmp_path):
    def bytes_on_disk():
        return sum(path.stat().st_size for path in (tmp_path / "values").glob("*.safetensors"))

    with Daemon(backend, "--state-dir", tmp_path, "--memory", 40 * MIB) as daemon:
        daemon.put("E", np.zeros((8192, 1024), "float32"), persist=True)
        before = bytes_on_disk()
        daemon.job("store E = put(E, [5], 1)")
        daemon.job("store E = concatenate([E, E[5:6] * 2])")
        assert daemon.eval("sum(E[5]) + sum(E[-1])") == 3 * 1024
    assert 2 * 4096 < bytes_on_disk() - before < 3 * 4096


def test_a_store_that_also_uses_the_whole_new_value(daemon):
    daemon.job("store E = zeros((1024, 512))")
    assert daemon.eval("F = put(E, [1, 2], 1); store E = F; store G = F * 2; sum(F), sum(E)") == (1024, 1024)
    assert daemon.eval("sum(E), sum(G)") == (1024, 2048)


def test_rows_of_a_wider_dtype_change_the_whole_matrix(daemon):
    daemon.job("store E = ones((1024, 512), dtype=float32)")
    stored = daemon.job("store E = concatenate([E, ones((1, 512)) / 3])").json["stored"][0]
    assert stored["dtype"] == "float64" and daemon.eval("E[-1, 0] + E[0, 0]") == 1 + 1 / 3


def with_row(matrix, index, row):
    matrix = matrix.copy()
    matrix[index] = row
    return matrix


def grow(daemon, matrix, text, change):
    """Runs the program at several lengths, and gives how many plans that took."""
    daemon.put("E", matrix)
    for turn in range(5):
        if turn == 1:
            before = daemon.info()["plans"]["built"]
        row = np.full((1, 64), turn + 1, "float32")
        daemon.form_job("store E = concatenate([E, row])", {"row": -row})
        matrix = np.concatenate([matrix, -row])
        inputs = {"row": row, "i": np.int64(len(matrix) - 2), "ids": np.array([-1, 2, -1, -3], "int32")}
        daemon.form_job(
            text, {name: value for name, value in inputs.items() if re.search(rf"\b{name}\b", text)}
        )
        matrix = change(matrix, **inputs).astype("float32")
    built = daemon.info()["plans"]["built"] - before
    np.testing.assert_array_equal(daemon.get("E"), matrix)
    return built


APPENDS = {
    "store E = vstack([E, row[0], row * 2])": lambda e, row, **_: np.vstack([e, row, row * 2]),
    "store E = append(E, row, axis=0); sum(row)": lambda e, row, **_: np.vstack([e, row]),
    "def add(x, y) { return concatenate([x, y]) }\nF = add(E, row); store E = add(F, row)": (
        lambda e, row, **_: np.vstack([e, row, row])
    ),
}
REPLACEMENTS = {
    "store E = put(E, [i], row)": lambda e, row, i, **_: with_row(e, i, row),
    "store E = put(E, ids, row + arange(4)[:, None])": lambda e, row, ids, **_: with_row(
        e, ids, row + np.arange(4)[:, None]
    ),
    "store E[-2] = row[0]": lambda e, row, **_: with_row(e, -2, row),
    "store E[ids, :] = 7": lambda e, ids, **_: with_row(e, ids, 7),
    "store E = put(concatenate([E, row]), -2, 9)": lambda e, row, **_: with_row(np.vstack([e, row]), -2, 9),
}


@pytest.mark.parametrize(
    ("n_rows", "text"),
    [*((n, text) for n in (1, 5000) for text in APPENDS), *((5000, t) for t in REPLACEMENTS)],
)
def test_a_matrix_that_grows_needs_no_new_plans_for_its_edits(daemon, n_rows, text):
    assert grow(daemon, np.zeros((n_rows, 64), "float32"), text, (APPENDS | REPLACEMENTS)[text]) == 0


def with_length(e, **_):
    return np.vstack([e, np.full(64, len(e))])


LENGTHS_MATTER = {
    "store E = concatenate([E, row * 0 + len(E)])": with_length,
    "L = [E, 1]; store E = concatenate([E, row * 0 + L[0].shape[0]])": with_length,
    "F, n = E, 0; store E = concatenate([E, row * 0 + F.size // 64])": with_length,
    "store E = vstack([E, float32(sum(ones_like(E), axis=0))])": with_length,
    "F = vstack([E, row]); store E = vstack([E, row * 0 + len(F) - 1])": with_length,
    "F = E; repeat 2 { F = F + 1 }; store E = vstack([E, row * 0 + len(F)])": with_length,
    "store E = concatenate([E, E[-2:-1]])": lambda e, **_: np.vstack([e, e[-2]]),
    "store E = concatenate([row, E])": lambda e, row, **_: np.vstack([row, e]),
    "store E[-2:] = row": lambda e, row, **_: with_row(e, slice(-2, None), row),
    "store E = put(E, ids - 1, row)": lambda e, row, ids, **_: with_row(e, ids - 1, row),
    "store E = put(E, [-1], row); 1": lambda e, row, **_: with_row(e, -1, row),
    "store E = concatenate([E, row])[1:]": lambda e, row, **_: np.vstack([e, row])[1:],
}


@pytest.mark.parametrize("n_rows", [4, 5000])
@pytest.mark.parametrize("text", LENGTHS_MATTER)
def test_an_edit_that_depends_on_the_length_follows_it(daemon, n_rows, text):
    grow(daemon, np.zeros((n_rows, 64), "float32"), text, LENGTHS_MATTER[text])


def test_other_results_of_an_edit_follow_the_length(daemon):
    daemon.job("store E = zeros((4096, 64))")
    for n in range(4096, 4099):
        assert daemon.eval("store F = E; store E = vstack([E, ones(64)]); 1") == 1
        assert daemon.eval("store G = vstack([F, ones(64)]); len(G)") == n + 1
        daemon.job("store H = vstack([G, ones(64)])")
        assert daemon.eval("len(F), len(E), len(H), sum(H[:, 0])") == (n, n + 1, n + 2, n - 4094)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_ids_of_each_dtype_are_checked_against_the_present_length(daemon, dtype):
    def refusal(ids):
        with pytest.raises(Refusal) as caught:
            daemon.form_job(text, {"ids": ids})
        return caught.value.message, caught.value.line, caught.value.column

    text, extremes = "store E = put(E, ids, 5)", np.iinfo(dtype)
    for n in (120, 100):
        daemon.job(f"store E = zeros(({n}, 3000), float32)")
        good = np.array([n - 1, 3, -n if extremes.min else 0], dtype)
        daemon.form_job(text, {"ids": good})
        daemon.form_job(text, {"ids": good[0] - good[1]})
        message = f"the index ids is out of range for axis 0 of E ({n}x3000): "
        message += f"it must be at least -{n} and below {n}"
        for bad in (n, extremes.max, *((-n - 1, extremes.min) if extremes.min else ())):
            assert refusal(np.array([1, bad, 2], dtype)) == refusal(np.array(bad, dtype)) == (message, 1, 11)
        assert daemon.eval("flatnonzero(sum(E, axis=1))").tolist() == [0, 3, n - 4, n - 1]


def random_sparse(rng, shape, density, dtype="float32"):
    values = rng.integers(1, 9, shape) * (rng.random(shape) < density)
    return scipy.sparse.csr_array(values.astype(dtype))


def assert_same_sparse(got, expected):
    assert (got.shape, got.dtype, got.nnz) == (expected.shape, expected.dtype, expected.nnz)
    np.testing.assert_array_equal(got.toarray(), expected.toarray())


@pytest.mark.parametrize("persist", [False, True])
def test_rows_are_appended_to_a_sparse_matrix(backend, tmp_path, persist):
    rng = np.random.default_rng(3)
    matrix = first = random_sparse(rng, (600, 500), 0.5)
    with Daemon(backend, "--state-dir", tmp_path, "--save", "20ms") as daemon:
        daemon.put("S", matrix, **({"persist": True} if persist else {}))
        daemon.job("store T = S * 2")
        for count, density in [(1, 0.1), (0, 0), (3, 0), (40, 0.3), (2, 1)]:
            rows = random_sparse(rng, (count, 500), density)
            daemon.form_job("store S = vstack([S, R, sparse(D)])", {"R": rows, "D": rows.toarray() * 3})
            matrix = scipy.sparse.vstack([matrix, rows, rows * 3], format="csr")
        daemon.job("store T = vstack([T, S[0]])")
        assert_same_sparse(daemon.get("S"), matrix)
        assert_same_sparse(daemon.get("T"), scipy.sparse.vstack([first * 2, first[[0]]], format="csr"))
    sizes = [path.stat().st_size for path in (tmp_path / "values").iterdir()]
    assert not persist or sum(size > MIB for size in sizes) <= 3
    with Daemon(backend, "--state-dir", tmp_path) as daemon:
        assert_same_sparse(daemon.get("S"), matrix)


@pytest.mark.parametrize("n_rows", [2, 600])
def test_a_sparse_matrix_that_grows_needs_no_new_plans(daemon, n_rows):
    rng = np.random.default_rng(4)
    matrix, rows = random_sparse(rng, (n_rows, 500), 0.5), random_sparse(rng, (2, 500), 0.1)
    daemon.put("S", matrix)
    before = daemon.info()["plans"]["built"]
    for _ in range(4):
        daemon.form_job("store S = vstack([S, sparse(D), R])", {"R": rows, "D": rows.toarray() * 3})
        matrix = scipy.sparse.vstack([matrix, rows * 3, rows], format="csr")
    assert daemon.info()["plans"]["built"] - before == 1
    assert_same_sparse(daemon.get("S"), matrix)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vstack([A, B, A])", lambda a, b: np.vstack([a, b, a])),
        ("concatenate([A[:0], B.T.T, A > 4])", lambda a, b: np.vstack([b, a > 4])),
        ("hstack([A.T, B.T])", lambda a, b: np.hstack([a.T, b.T])),
        ("concatenate([A, A - A, A[:, :2]], axis=-1)", lambda a, b: np.hstack([a, a - a, a[:, :2]])),
        ("vstack([A[1], B, A[0]])", lambda a, b: np.vstack([a[1], b, a[0]])),
        ("concatenate([A[1], B[:, 2]])", lambda a, b: np.concatenate([a[1], b[:, 2]])),
        ("vstack([A])", lambda a, b: a),
    ],
)
def test_sparse_arrays_are_joined(daemon, text, expected):
    rng = np.random.default_rng(5)
    a, b = random_sparse(rng, (4, 6), 0.5), random_sparse(rng, (3, 6), 0.5, "float64")
    assert_same_sparse(
        daemon.eval(text, A=a, B=b), scipy.sparse.csr_array(expected(a.toarray(), b.toarray()))
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("vstack([A, A.T])", "other sizes"),
        ("concatenate([A, A[0]])", "number of axes"),
        ("concatenate([A, dense(A)])", "dense(A)"),
    ],
)
def test_sparse_arrays_that_cannot_be_joined(daemon, text, says):
    reply = daemon.request("POST", "/v1/jobs", f"A = sparse(ones((2, 3))); {text}".encode())
    assert reply.status == 400 and says in reply.json["error"]["message"]


@pytest.mark.large
def test_searches_of_a_large_table_that_arrive_together_each_get_their_own_answer(backend):
    table = "i = arange(200000, dtype=float32)[:, None]; store E = i * (i % 997 == arange(384))"
    best = "argtopk(where(arange(200000) % 2 == t, E @ q, -inf), 1)[0]"
    queries = np.eye(384, dtype="float32")
    with Daemon(backend, "--memory", "2G") as daemon, ExitStack() as stack:
        daemon.job(table)
        clients = [stack.enter_context(daemon.connect()) for _ in range(12)]
        for columns in np.arange(36).reshape(3, 12).tolist():
            requests = [job_request(best, {"t": c % 2, "q": queries[c]}, {}, as_form=False) for c in columns]
            found = [reply.ok().outputs[0] for reply in send_together(clients, requests)]
            assert found == [199400 + column for column in columns]

"""Complex arrays in files, in JSON, on the command line and on disk."""

import base64
import gzip
import io

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse

from harness import Daemon, Refusal

DTYPES = ["complex64", "complex128"]
EDGES = [0.0, -0.0, 1.0, -2.5, 1e-30, -3e38, 1 / 3, np.inf, -np.inf, np.nan]


def from_parts(real, imag, dtype="complex128"):
    z = np.empty(np.broadcast(real, imag).shape, dtype)
    z.real, z.imag = real, imag
    return z


def sample(shape, dtype="complex128"):
    return from_parts(*np.random.default_rng(0).normal(size=(2, *shape)), dtype)


def edges(dtype):
    return from_parts(np.array(EDGES)[:, None], EDGES[::-1], dtype)


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def fetch(daemon, format_):
    return daemon.request("GET", f"/v1/matrices/Z?format={format_}").ok().body


def stored(daemon, content, **query):
    daemon.put("Z", content, **query)
    return np.load(io.BytesIO(fetch(daemon, "npy")))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("format_", ["npy", "npz", "json", "csv", "tsv", "mtx"])
def test_what_is_written_reads_back_exactly(daemon, dtype, format_):
    z = edges(dtype)
    daemon.put("Z", z)
    query = {"dtype": dtype} if format_ in ("csv", "tsv", "mtx") else {}
    assert_same_bits(stored(daemon, fetch(daemon, format_), **query), z)


def test_numpy_and_scipy_read_what_is_written(daemon):
    z = sample((3, 4))
    daemon.put("Z", z)
    assert_same_bits(np.loadtxt(io.BytesIO(fetch(daemon, "csv")), complex, delimiter=","), z)
    assert_same_bits(np.ascontiguousarray(scipy.io.mmread(io.BytesIO(fetch(daemon, "mtx")))), z)
    assert_same_bits(daemon.get("Z"), z)
    encoded = daemon.request("GET", "/v1/matrices/Z?encoding=base64").json
    assert base64.b64decode(encoded["base64"]) == z.tobytes()
    assert_same_bits(stored(daemon, daemon.request("GET", "/v1/matrices/Z?encoding=base64").body), z)


@pytest.mark.parametrize("descr", ["<c8", ">c8", "<c16", ">c16"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5, 2), (700, 3)])
def test_npy_in_any_byte_order_and_layout(daemon, descr, order, shape):
    z = np.array(sample(shape), descr, order=order)
    native = z.astype(descr[1:])
    assert_same_bits(stored(daemon, saved(np.save, z)), native)
    for dtype in DTYPES:
        assert_same_bits(stored(daemon, gzip.compress(saved(np.savez, z)), dtype=dtype), native.astype(dtype))


def test_safetensors_has_complex64_alone(daemon):
    z = sample((3, 2), "complex64")
    assert_same_bits(stored(daemon, safetensors.numpy.save({"z": z})), z)
    (back,) = safetensors.numpy.load(fetch(daemon, "safetensors")).values()
    assert_same_bits(back, z)
    with pytest.raises(Refusal, match="safetensors has no complex128"):
        daemon.job("store Z = complex128(Z); Z", format="safetensors")
    assert daemon.matrices()["Z"]["dtype"] == "complex64"


def test_a_dtype_converts_only_what_it_can_hold(daemon):
    assert_same_bits(stored(daemon, np.int16([1, -2]), dtype="complex64"), np.complex64([1, -2]))
    assert_same_bits(stored(daemon, np.float16([1.5]), dtype="complex128"), np.complex128([1.5]))
    assert_same_bits(stored(daemon, b"1,2\n3,4\n", dtype="complex64"), np.complex64([[1, 2], [3, 4]]))
    assert_same_bits(stored(daemon, np.complex64([3, -1]), dtype="int8"), np.int8([3, -1]))
    assert_same_bits(stored(daemon, b'["3+0j"]', dtype="float32"), np.float32([3]))
    market = b"%%MatrixMarket matrix array complex general\n1 1\n1 2\n"
    for content in (np.array([1 + 2j]), b'["1+2j"]', b"1,1+2j\n", market):
        with pytest.raises(Refusal, match="float64 cannot hold .*complex"):
            daemon.put("Z", content, dtype="float64")
    for content in (np.array([1e300j]), b'["1e300j"]', market.replace(b"1 2", b"1 1e300")):
        with pytest.raises(Refusal, match="complex64 cannot hold .*complex128"):
            daemon.put("Z", content, dtype="complex64")


@pytest.mark.parametrize("options", [{}, {"delimiter": ","}, {"delimiter": "\t"}, {"header": "a b c"}])
def test_text_as_savetxt_writes_it(daemon, options):
    z = sample((4, 3))
    assert_same_bits(stored(daemon, saved(np.savetxt, z, **options)), z)
    assert_same_bits(stored(daemon, saved(np.savetxt, z[:, 0], **options)), z[:, :1].copy())


@pytest.mark.parametrize(
    "text",
    [
        "1,2j\n3.5-4j,5\n",
        ",a,b\n0,(1+0j),2j\n1,(3.5-4j),(5+0j)\n",  # pandas
        "1+0i,0+2i\r\n3.5-4i,5+0i\r\n",  # MATLAB
        '"x","y"\n1+0i,0+2i\n3.5+-4i,5+0i\n',
        '[[1, "2j"], ["3.5-4j", 5]]',
        "[[1, 2j], [(3.5-4j), 5]]",
    ],
)
def test_text_with_one_complex_number_is_complex128(daemon, text):
    assert_same_bits(stored(daemon, text.encode()), np.array([[1, 2j], [3.5 - 4j, 5]]))


@pytest.mark.parametrize("text", ["1,2\n3,1+2\n", "1,2\n3,(1+2j\n", '["1+2jj"]', '["j"]', '["true+1j"]'])
def test_half_a_complex_number_is_refused(daemon, text):
    with pytest.raises(Refusal, match="number"):
        daemon.put("Z", text.encode())


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_matrix_market_with_each_symmetry(daemon, symmetry):
    z = sample((4, 4))
    z = {"general": z, "symmetric": z + z.T, "skew-symmetric": z - z.T, "hermitian": z + z.conj().T}[symmetry]
    np.testing.assert_array_equal(stored(daemon, saved(scipy.io.mmwrite, z, symmetry=symmetry)), z)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_a_sparse_array_cannot_be_complex(daemon, layout):
    matrix = scipy.sparse.csr_array(sample((4, 4))).asformat(layout)
    as_json = b'{"row": [0], "col": [0], "data": ["1j"]}'
    for content in (saved(scipy.sparse.save_npz, matrix), saved(scipy.io.mmwrite, matrix), as_json):
        with pytest.raises(Refusal, match="a sparse array cannot be complex128"):
            daemon.put("Z", content)


def test_a_complex_input_with_no_dtype_is_weak(daemon):
    x = np.float32([1, 2])
    assert_same_bits(daemon.eval("[x[0], z]", x=x, z=2j), np.complex64([1, 2j]))
    assert_same_bits(daemon.eval("concatenate([x, z])", x=x, z=[1, 2j]), np.complex64([1, 2, 1, 2j]))
    assert_same_bits(daemon.eval("[x[0], z]", x=x, z=np.complex128(2j)), np.complex128([1, 2j]))


def test_the_command_line_takes_complex_inputs(hotmat, tmp_path):
    np.save(tmp_path / "z.npy", z := sample((2,), "complex64"))
    hotmat.run("eval", "[z[1], w]", "z=z.npy", "w=1.5-2j", "-o", "out.npy")
    assert_same_bits(np.load(tmp_path / "out.npy"), np.complex64([z[1], 1.5 - 2j]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_terminal_shows_them_as_numpy_does(hotmat, daemon, dtype):
    z = sample((2, 5), dtype)
    arrays = [
        z,
        z.round(1),
        (z * [1, 10, 100, 1, 1]).round(),
        z.real + 1e9j * z.imag,
        edges(dtype)[[0, 3, 8]],
    ]
    arrays += [*edges(dtype).diagonal(), *edges(dtype)[0], z[0, 0]]
    for i, array in enumerate(arrays):
        daemon.put(f"a{i}", np.asarray(array, dtype))
    shown = hotmat.shown("eval", ", ".join(f"a{i}[...]" for i in range(len(arrays))), columns=75)
    assert shown == "".join(f"{array.astype(dtype)!s}\n" for array in arrays)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", [(), (4,)])
def test_edits_write_only_their_rows_and_outlive_a_restart(backend, tmp_path, dtype, row):
    def bytes_on_disk():
        return sum(path.stat().st_size for path in (tmp_path / "values").glob("*.safetensors"))

    z, rows = sample((140_000 // max(sum(row), 1), *row), dtype), sample((2, *row), dtype)
    with Daemon(backend, "--state-dir", tmp_path) as daemon:
        daemon.put("Z", z, persist=True)
        (file,) = (tmp_path / "values").glob("*.safetensors")
        assert safetensors.numpy.load_file(file)["data"].tobytes() == z.tobytes()
        before = bytes_on_disk()
        daemon.job("store Z = put(Z, [7, 3], rows)", {"rows": rows})
        daemon.job("store Z = concatenate([Z, rows, rows.real])", {"rows": rows})
        daemon.job("Z[10:12, ...] = rows; Z[20] = 1j; store Z = Z", {"rows": rows})
    assert 0 < bytes_on_disk() - before < 8192
    z[[7, 3]], z[10:12], z[20] = rows, rows, 1j
    with Daemon(backend, "--state-dir", tmp_path) as daemon:
        assert_same_bits(np.load(io.BytesIO(fetch(daemon, "npy"))), np.concatenate([z, rows, rows.real]))

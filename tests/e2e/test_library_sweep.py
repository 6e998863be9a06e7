"""Products on every route, the libraries' above all, against sums that no library takes part in.

The values are small integers, so every sum is exact in any order and one lost term shows. A GPU gets
thousands of shapes. The CPU backend gets the first few of each kind.
"""

import itertools
import os
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

FLOATS = ["float16", "bfloat16", "float32", "float64"]
MODES = [(dtype, {}) for dtype in FLOATS] + [("float32", {"precision": "tf32"})]
MODE_NAMES = [*FLOATS, "tf32"]
GRID_LIMIT = 65535 * 16
POOL = 1 << 26


def generator(*keys):
    return np.random.default_rng([int(os.environ.get("HOTMAT_TEST_SEED", "0")), *map(ord, repr(keys))])


def store_pool(daemon, dtype, size):
    daemon.job(f"store P = astype(floor(rand(({size},), seed=1) * 5) - 2, {dtype})")


@dataclass
class Layout:
    transposed: bool = False
    padding: int = 0
    offset: int = 0

    @classmethod
    def draw(cls, rng):
        """Half are aligned to 16 bytes, as the fastest kernels need."""
        unit = rng.choice([1, 8])
        return cls(bool(rng.integers(2)), unit * rng.choice([0, 0, 1, 3]), unit * rng.choice([0, 1, 2, 37]))

    def view(self, batch, rows, columns):
        """A stack of matrices within the pool."""
        lines, length = (columns, rows) if self.transposed else (rows, columns)
        leading = length + self.padding
        end = self.offset + batch * lines * leading
        text = f"reshape(P[{self.offset}:{end}], ({batch}, {lines}, {leading}))[:, :, :{length}]"
        return text + ".mT" * self.transposed


class Sweep:
    def __init__(self, daemon, **options):
        self.daemon, self.options = daemon, options
        self.wrong, self.programs, self.routes = [], [], set()

    def check(self, case, program):
        """The program gives the number of wrong elements."""
        self.programs.append(program)
        if count := self.daemon.job(program, **self.options).outputs[0]:
            self.wrong.append((case, int(count)))

    def check_dense(self, dtype, batches, m, n, k, left, right):
        wide = "float32" if dtype in FLOATS[:2] else dtype
        program = f"""
            A = {left.view(batches[0], m, k)}; B = {right.view(batches[1], k, n)}
            terms = {wide}(A)[:, :, None, :] * {wide}(B).mT[:, None, :, :]
            sum(A @ B != astype(sum(terms, axis=3), {dtype}))"""
        self.check((batches, m, n, k, left, right), program)

    def note_routes(self, wanted):
        """Call it before the programs' operands are replaced."""
        while self.daemon.backend == "cuda" and self.programs and set(wanted) - self.routes:
            steps = self.daemon.job(self.programs.pop(), explain=True).json["steps"]
            self.routes |= {step["kernel"] for step in steps}
        self.programs.clear()

    def conclude(self, *routes):
        assert not self.wrong, f"{len(self.wrong)} are wrong: {self.wrong[:10]}"
        self.note_routes(routes)
        assert self.daemon.backend != "cuda" or not set(routes) - self.routes


def draw_size(rng, most):
    size = int(np.exp(rng.uniform(0, np.log(most + 1))))
    return int(rng.choice([size, -(-size // 8) * 8, -(-size // 64) * 64, size // 64 * 64 + 8]))


def draw_shapes(rng, most_values, most_products):
    """Any shape; long sums with few results, which the library splits; and stacks."""
    while True:
        batches = (1, 1)
        match rng.integers(4):
            case 0:
                m, n, k = (draw_size(rng, 5000) for _ in range(3))
            case 1 | 2:
                m, n = (max(draw_size(rng, 1500), 24) for _ in range(2))
                k = int(rng.integers(8, 1100)) * 64 + int(rng.choice([0, 1, 2, 4, 8, 8, 8, 16, 56]))
            case _:
                count = draw_size(rng, 300) + 1
                batches = [(count, count), (1, count), (count, 1)][rng.integers(3)]
                m, n, k = draw_size(rng, 200), draw_size(rng, 200), draw_size(rng, 20000)
        values = max(batches) * max((k + 24) * (max(m, n) + 24), m * n)
        if values < most_values and max(batches) * m * n * k < most_products:
            yield batches, m, n, k


@pytest.mark.parametrize(
    "dtype, options", [*MODES, ("int32", {}), ("int64", {})], ids=[*MODE_NAMES, "int32", "int64"]
)
def test_dense_products(daemon, dtype, options):
    rng, on_gpu = generator(dtype, options), daemon.backend == "cuda"
    pool = POOL if on_gpu else POOL >> 6
    store_pool(daemon, dtype, pool + 512)
    sweep = Sweep(daemon, **options)
    shapes = draw_shapes(rng, pool, 2e9 if on_gpu else 1e7)
    for _ in range((1500 if dtype in FLOATS else 300) if on_gpu else 12):
        sweep.check_dense(dtype, *next(shapes), Layout.draw(rng), Layout.draw(rng))
    library = ["cuBLAS GEMM", "cuBLAS batched GEMM"] if dtype in FLOATS else ["tiled_gemm"]
    sweep.conclude("small_gemm", "skinny_gemm", *library)


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_long_sums_keep_their_last_terms(daemon, dtype):
    store_pool(daemon, dtype, 256 * 65544)
    sweep = Sweep(daemon)
    sweep.check_dense(dtype, (1, 1), 64, 64, 11528, Layout(), Layout())
    for left, right in itertools.product(
        [Layout(), Layout(True, 1, 3)], [Layout(False, 0, 1), Layout(True, 8)]
    ):
        sweep.check_dense(dtype, (1, 1), 33, 21, 4096 + 5 * left.padding, left, right)
    if daemon.backend == "cuda":
        sweep.check_dense(dtype, (1, 1), 128, 256, 65544, Layout(), Layout())
        sweep.check_dense(dtype, (1, 1), 101, 201, 65536, Layout(True), Layout())
        for k in range(8, 70000, 64):
            sweep.check_dense(dtype, (1, 1), 64, 64, k, Layout(), Layout())
    sweep.conclude("cuBLAS GEMM")


def only_on_gpu(daemon):
    if daemon.backend != "cuda":
        pytest.skip("these sizes are limits of the GPU's libraries")


@pytest.mark.parametrize("dtype, options", MODES, ids=MODE_NAMES)
def test_dense_products_around_the_limit_of_a_grid(daemon, dtype, options):
    only_on_gpu(daemon)
    rng = generator(dtype)
    store_pool(daemon, dtype, POOL * 2)
    sweep = Sweep(daemon, **options)
    for size in (65535, 65536, 65537, GRID_LIMIT - 8, GRID_LIMIT, GRID_LIMIT + 1, GRID_LIMIT + 8):
        for shape in [
            ((1, 1), size, 40, 24),
            ((1, 1), 40, size, 24),
            ((1, 1), 40, 24, size),
            ((size, size), 3, 2, 2),
            ((size, size), 33, 2, 2),
        ]:
            for left, right in [(Layout(), Layout()), (Layout.draw(rng), Layout.draw(rng))]:
                sweep.check_dense(dtype, *shape, left, right)
    sweep.conclude("cuBLAS GEMM", "cuBLAS batched GEMM", "tiny_gemm")


def store_sparse(daemon, rng, dtype, rows, columns, per_row):
    """S, its transpose T, and each row's columns I and values V."""
    places = (rng.integers(columns, size=(rows, 1)) + np.arange(per_row) * (columns // per_row)) % columns
    values = rng.choice([-2, -1, 1, 2], (rows, per_row)).astype(dtype)
    pattern = (values.ravel(), places.ravel(), np.arange(rows + 1) * per_row)
    matrix = scipy.sparse.csr_array(pattern, (rows, columns), copy=True)
    for name, value in {"S": matrix, "T": matrix.T.tocsr(), "I": places, "V": values}.items():
        daemon.put(name, value)


def check_sparse(sweep, rows, columns, n, layout):
    for product in ["S @ B", "T.T @ B", "(B.T @ T).T", "(B.T @ S.T).T"]:
        program = f"B = {layout.view(1, columns, n)}[0]; sum({product} != sum(V[:, :, None] * B[I], axis=1))"
        sweep.check((product, rows, columns, n, layout), program)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_sparse_products(daemon, dtype):
    rng, on_gpu = generator(dtype), daemon.backend == "cuda"
    pool, most = (POOL, 20000) if on_gpu else (POOL >> 6, 300)
    store_pool(daemon, dtype, pool)
    sweep = Sweep(daemon)
    routes = ["cuSPARSE SpMM", "dense copy, then cuBLAS GEMM", "gather_spmm", "spmv"]
    for _ in range(60 if on_gpu else 3):
        rows, columns = draw_size(rng, most), draw_size(rng, most)
        store_sparse(daemon, rng, dtype, rows, columns, min(draw_size(rng, 60), columns))
        for _ in range(5):
            check_sparse(sweep, rows, columns, draw_size(rng, 2000), Layout.draw(rng))
        sweep.note_routes(routes)
    sweep.conclude(*routes)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_sparse_products_around_the_limit_of_a_grid(daemon, dtype):
    only_on_gpu(daemon)
    rng = generator(dtype)
    store_pool(daemon, dtype, 512 * 1_100_000)
    sweep = Sweep(daemon)
    store_sparse(daemon, rng, dtype, 512, 512, 1)
    for n in (65535, 65537, GRID_LIMIT, GRID_LIMIT + 1, 1_100_000):
        for layout in (Layout(), Layout(transposed=True)):
            check_sparse(sweep, 512, 512, n, layout)
    for side in (GRID_LIMIT, GRID_LIMIT + 1, 65535 * 128 + 1):
        store_sparse(daemon, rng, dtype, side, side, 1)
        for layout in (Layout(), Layout(transposed=True), Layout(transposed=True, offset=1)):
            check_sparse(sweep, side, side, 20, layout)
    sweep.conclude("cuSPARSE SpMM")


@pytest.mark.large
def test_products_around_two_to_the_31(start_daemon):
    """One test, so that only one such pool is on the device at a time."""
    daemon = start_daemon()
    only_on_gpu(daemon)
    if daemon.info()["memory"]["budget"] < 45 << 30:
        pytest.skip("the GPU has too little memory")
    for dtype, options in MODES:
        store_pool(daemon, dtype, (1 << 31) + (1 << 22))
        sweep = Sweep(daemon, **options)
        for step in (-8, 1, 8):
            long, side = (1 << 26) + step, 46341 + step
            shapes = [
                ((1, 1), long, 24, 32),
                ((1, 1), 24, long, 32),
                ((1, 1), 32, 24, long),
                ((1, 1), side, side, 9),
            ]
            shapes += [
                ((1, 1), (1 << 31) + step, 1, 1),
                ((1, 1), 1, 1, (1 << 31) + step),
                ((long, long), 4, 4, 8),
            ]
            for number, shape in enumerate(shapes):
                sweep.check_dense(dtype, *shape, Layout((number + step) % 3 == 0), Layout(step == 1))
        if dtype in FLOATS[2:] and not options:
            store_sparse(daemon, generator(dtype), dtype, 512, 2048, 2)
            for n in ((1 << 20) - 8, (1 << 20) + 8):
                for layout in (Layout(), Layout(transposed=True)):
                    check_sparse(sweep, 512, 2048, n, layout)
        sweep.conclude("cuBLAS GEMM")
        daemon.delete("P")

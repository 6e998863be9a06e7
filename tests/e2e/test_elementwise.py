import itertools
import re

import numpy as np
import pytest

from harness import BFLOAT16, DTYPES, ROOT
from oracle import FUNCTIONS, NO_ANSWER, Oracle
from oracle.values import is_float
from samples import edge_values

SCALAR_DEF = (ROOT / "kernels/common/scalar.def").read_text()
ROWS = re.findall(r"^SCALAR\((\w+), +(\d), (\w+),", SCALAR_DEF, re.M)
PUBLIC_ROWS = [(name, int(arity), takes) for name, arity, takes in ROWS if not name.startswith("_")]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=", "&", "|", "^"]
OPERATORS += ["<<", ">>"]
NUMPY_NAMES = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
    "abs": "absolute",
    "bitwise_invert": "invert",
    "atan2": "arctan2",
    "pow": "power",
    "remainder": "mod",
    "divide": "true_divide",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
}

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def answerable(expressions, inputs):
    oracle = Oracle(inputs)

    def has_answer(expression):
        try:
            return bool(oracle.run(expression))
        except NO_ANSWER:
            return False

    return [expression for expression in expressions if has_answer(expression)]


def test_every_row_of_the_table_has_an_oracle():
    assert len(ROWS) == len(re.findall(r"^SCALAR", SCALAR_DEF, re.M))
    assert {name for name, _, _ in PUBLIC_ROWS} <= set(FUNCTIONS)


@each_dtype
def test_every_function_on_every_pair_of_edge_values(differential, dtype):
    edges = edge_values(dtype)
    a, b = (
        np.concatenate([grid.ravel(), differential.real(300, dtype), differential.whole(99, dtype, 40)])
        for grid in np.meshgrid(edges, edges)
    )
    inputs = {"a": a, "b": b, "b_not_nan": np.where(b == b, b, dtype.type(1))}
    inputs["exponent"] = np.maximum(b, 0) if dtype.kind == "i" else b
    special = {"pow": "a, exponent", "copysign": "a, b_not_nan", "signbit": "b_not_nan"}
    calls = []
    for name, arity, takes in PUBLIC_ROWS:
        call = f"{name}({special.get(name, 'a' if arity == 1 else 'a, b')})"
        if dtype.kind == "b" and (takes == "NUMBERS" or "shift" in name):
            calls += answerable([call], inputs)
        elif takes != "BITS" or not is_float(dtype):
            calls.append(call)
    differential.add_each(calls, **inputs)
    differential.check()


def test_numpys_names_are_the_same_functions(daemon):
    arity = {name: arity for name, arity, _ in PUBLIC_ROWS}

    def program(spell):
        return ", ".join(f"{spell(name)}({'a' if arity[name] == 1 else 'a, b'})" for name in NUMPY_NAMES)

    inputs = {"a": np.array([-7, 0, 1, 9]), "b": np.array([2, 3, 5, 4])}
    assert (
        daemon.job(program(NUMPY_NAMES.get), inputs).json["outputs"]
        == (daemon.job(program(str), inputs).json["outputs"])
    )


@each_dtype
def test_casts(differential, dtype):
    x = np.concatenate([edge_values(dtype), differential.real(2000, dtype)])
    differential.add_each([f"astype(x, {target})" for target in DTYPES], x=x)
    differential.check()


def test_a_cast_to_a_half_type_rounds_once(differential):
    ties = np.array([1 + 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-11, 1 + 3 * 2.0**-8, 65520, 2.0**-25])
    x = np.outer(ties, [1 - 2.0**-40, 1, 1 + 2.0**-40])
    differential.add_each(["astype(x, float16)", "astype(-x, bfloat16)"], x=x)
    differential.check()


@each_dtype
def test_promotion_with_typed_operands(differential, dtype):
    others = {f"y_{other}": differential.real(9, other) for other in DTYPES}
    inputs = {"x": differential.real(9, dtype), "scalar": np.float64(2.5), **others}
    expressions = [f"x {operator} {name}" for name in others for operator in ("*", "<")]
    differential.add_each([*expressions, "x * scalar", "where(y_bool, x, y_float32)"], **inputs)
    differential.check()


@each_dtype
def test_weak_operands_take_the_dtype_that_they_meet(differential, dtype):
    inputs = {"x": differential.whole(3, dtype), "n": 3, "f": 0.1, "ns": [1, 5, 2], "fs": [0.1, 2, -7.5]}
    weak = ["3", "0.1", "n", "f", "ns", "fs", "[1, 2, 3]", "(ns * 2 + n)", "(ns / n)", "sum(ns)"]
    expressions = [f"x + {operand}" for operand in weak]
    expressions += [
        "x / 262144",
        "x @ ns",
        "where(x > 0, x, 2)",
        "maximum(x, f)",
        "ns * n",
        "ns * f",
        "n // 2",
    ]
    differential.add_each(expressions, **inputs)
    differential.check()


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8", "bool"])
def test_operators(differential, dtype):
    inputs = {"a": differential.whole(40, dtype, 9), "b": abs(differential.whole(40, dtype, 5))}
    expressions = [f"a {operator} b" for operator in OPERATORS] + ["-a", "+a", "~a"]
    expressions += [
        "-a ** 2",
        "1 - a - b",
        "a + b * a % 3",
        "24 // (b + 1) * 2",
        "2 ** b ** 1",
        "a | b & ~a ^ b",
    ]
    differential.add_each(answerable(expressions, inputs), **inputs)
    differential.check()


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32", "float64"], ids=str)
def test_a_fused_chain_rounds_after_each_operation(differential, dtype):
    inputs = {name: differential.real(3000, dtype) for name in "abc"}
    differential.add_each(["a * b + c", "(a + b) - a", "a / b * b", "sqrt(abs(a)) * 0.1 - c"], **inputs)
    differential.check()


@each_dtype
def test_clip_and_where(differential, dtype):
    x, low = (differential.spiked(differential.whole(60, dtype)) for _ in range(2))
    expressions = ["clip(x, -2, 3)", "clip(x, low, 1)", "clip(x, 3, 1)", "where(x, low, x[::-1])"]
    differential.add_each(expressions, x=x, low=low)
    differential.check()


def test_broadcasting(differential):
    shapes = [(), (1,), (4,), (4, 1), (0, 1), (3, 1, 4), (2, 1, 2, 1, 2, 3, 1, 1)]
    inputs = {f"x{i}": differential.real(shape, "float32") for i, shape in enumerate(shapes)}
    expressions = [f"{a} - {b}" for a, b in itertools.permutations(inputs, 2)]
    differential.add_each(answerable(expressions, inputs), **inputs)
    differential.check()


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
def test_sizes_around_vector_widths_and_the_mapping_limit(differential, dtype):
    limit = 256 * 1024 // np.dtype(dtype).itemsize
    for n in (0, 1, 3, 17, 255, 1025, limit, limit + 1, 3 * limit + 5):
        inputs = {"a": differential.real(n, dtype), "b": differential.real(n, dtype)}
        for resident in ([], ["a"]):
            differential.add("a * b + a, maximum(a[1:], b[:-1])", inputs, resident)
    differential.check()


def test_more_operands_than_one_kernel_takes(differential):
    arrays = {f"x{i}": differential.real(50, "float32") for i in range(24)}
    scalars = {f"s{i}": i / 7 for i in range(24)}
    terms = [f"{x} * {s}" for x, s in zip(arrays, scalars, strict=True)]
    differential.add(" + ".join(terms), arrays | scalars, resident=arrays)
    differential.add(" - (".join(terms) + ")" * (len(terms) - 1), arrays | scalars, resident=arrays)
    differential.check()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_comparison_keeps_its_values_through_casts(daemon, dtype):
    """On a GPU this guards against a fault of CUDA's assembler: see f64_from_integer."""
    ids = np.arange(4096, dtype="int32") % 64
    mask = "arange(64)[::-1, None] == ids"
    for program in f"{dtype}({mask})", f"{dtype}(float64({mask}))":
        for _ in range(2):
            (got,) = daemon.form_job(program, {"ids": ids}, format="safetensors").ok().outputs
            np.testing.assert_array_equal(got.astype(bool), np.arange(64)[::-1, None] == ids)
            daemon.wait_for_kernels()

"""Steps that are done in sections: they give the right values, and they can be stopped."""

import numpy as np
import pytest

from harness import Refusal, wait_for

# Each would take hours, in next to no memory.
ENDLESS = {
    "sum": "i = arange(4000000.0); sum(sin(i[:, None] * i))",
    "row sums": "i = arange(4000000.0); max(sum(sin(i[:, None] * i), axis=1))",
    "a few long sums": "argmax(sin(arange(3.0)[:, None] + arange(4000000000000)), axis=1)",
    "in a loop": "i = arange(4000000.0); t = 0.5; repeat 9 { t = mean(sin(i[:, None] * i + t)) }; t",
    "in a test": "i = arange(4000000.0); t = 0.5; "
    "repeat 9 until sum(sin(i[:, None] * i + t)) > 0 { t += 1 }; t",
}


@pytest.mark.parametrize("program", ENDLESS.values(), ids=ENDLESS)
def test_a_timeout_stops_one_long_step(daemon, program):
    with pytest.raises(Refusal, match="timeout"):
        daemon.job(program, timeout_ms=100)
    assert daemon.info()["jobs"]["in_flight"] == 0


def test_long_steps_hold_up_neither_another_user_nor_a_stop(start_daemon):
    daemon = start_daemon(users=["greedy"])
    hogs = [daemon.connect(user="greedy") for _ in range(24)]
    for hog in hogs:
        hog.send("POST", "/v1/jobs", {"expr": ENDLESS["sum"]})
    wait_for(lambda: daemon.info()["jobs"]["in_flight"] == len(hogs), "the long jobs")
    assert daemon.eval("i = arange(8192); sum(i[:, None] + i)") == 8191 * 8192 * 8192
    daemon.stop()
    for hog in hogs:
        hog.connection.close()


def long_size(daemon):
    """Points that take several sections."""
    return 1 << (30 if daemon.backend == "cuda" else 25)


def in_sections(daemon, program, **inputs):
    steps = daemon.job(program, inputs, explain=True).json["steps"]
    assert any("sections)" in step["summary"] for step in steps)
    return daemon.eval(program, **inputs)


@pytest.mark.large
@pytest.mark.parametrize("rows", [1, 3, 700, 9001])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_in_sections(daemon, rows, axis):
    n, peaks = long_size(daemon) // rows + 5, np.arange(rows) * 7919
    grid = "j - peaks[:, None] % n" if axis else "j[:, None] - peaks % n"
    program = f"""
        j = arange(n); d = {grid}
        sum(d, axis={axis}), argmin(abs(d), axis={axis}), max(d, axis={axis}), var(d, axis={axis})"""
    total, nearest, most, variance = in_sections(daemon, program, n=n, peaks=peaks)
    peaks %= n
    assert np.array_equal(total, n * (n - 1) // 2 - n * peaks)
    assert np.array_equal(nearest, peaks)
    assert np.array_equal(most, n - 1 - peaks)
    np.testing.assert_allclose(variance, np.full(rows, (n * n - 1) / 12), rtol=1e-10)


@pytest.mark.large
def test_a_loop_with_long_passes_ends_at_its_test(daemon):
    n = long_size(daemon)
    program = "k = int64(0); repeat 9 until k >= 3 { k = max((arange(n) + k) % 7 * 0 + k) + 1 }; k"
    assert in_sections(daemon, program, n=n) == 3
    assert daemon.job(program, {"n": n}).json["loops"] == [{"passes": 3, "converged": True}]


@pytest.mark.large
def test_many_rows_are_sorted_in_sections(daemon):
    """The gather keeps the sort from being done in strips."""
    rows = long_size(daemon) >> 13
    program = """
        r = arange(rows)[:, None]; j = arange(1021)
        sum(sort(int32((j * 37 + r) % 1021 + r), axis=1)[r, j * 2 % 1021] != j * 2 % 1021 + r)"""
    assert in_sections(daemon, program, rows=rows) == 0

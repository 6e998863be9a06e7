import signal

import numpy as np
import pytest

from harness import PATIENCE_S

PROGRAM = "y = (c - log(x)) / d; y, sum(y * y)"


@pytest.fixture(autouse=True)
def only_on_cuda(backend):
    if backend != "cuda":
        pytest.skip("only the CUDA backend compiles kernels")


def run_and_count(daemon, n, c, d):
    """Checks PROGRAM's result, and returns the daemon's counters once it has nothing left to compile."""
    x = np.linspace(1, 2, n, dtype="float32")
    daemon.put("x", x)
    y, _ = daemon.form_job(PROGRAM, {"c": c, "d": d}, format="safetensors").outputs
    np.testing.assert_allclose(y, (c - np.log(x)) / d, rtol=1e-6)
    daemon.wait_for_kernels()
    return daemon.info()["kernels"]


def test_new_scalars_and_sizes_compile_nothing(start_daemon):
    daemon = start_daemon()
    at_start = daemon.info()["kernels"]["compiled"]
    compiled = run_and_count(daemon, 100_000, 3.5, 2.5)["compiled"]
    assert compiled > at_start
    for n, c, d in ((100_000, 7.25, 0.3), (100_003, 3.5, 2.5), (777_777, -1.5, 9.0), (70_000, 4.0, 1.0)):
        assert run_and_count(daemon, n, c, d)["compiled"] == compiled


def test_new_literals_compile_nothing(start_daemon):
    daemon = start_daemon()
    daemon.put("x", np.ones(100_000, "float32"))
    counts = set()
    for literal in (2.5, 3.5, 100.25):
        daemon.eval(f"store y = x * {literal} + 7")
        assert daemon.eval("y[0]") == literal + 7
        daemon.wait_for_kernels()
        counts.add(daemon.info()["kernels"]["compiled"])
    assert len(counts) == 1 and counts != {0}


def test_a_small_step_is_compiled_only_if_it_keeps_coming(start_daemon):
    """A deterministic program is never fused, which would compile more."""
    daemon = start_daemon()
    for runs, compiled in ((15, 0), (1, 1)):
        for _ in range(runs):
            assert daemon.job("x * 2 + 1", {"x": np.arange(3.0)}, deterministic=True).outputs[0].tolist() == [
                1,
                3,
                5,
            ]
        daemon.wait_for_kernels()
        assert daemon.info()["kernels"]["compiled"] == compiled


def test_a_restarted_daemon_compiles_nothing_that_it_cached(start_daemon, tmp_path):
    first = start_daemon("--cache-dir", tmp_path)
    assert run_and_count(first, 100_000, 3.5, 2.5)["compiled"] > 0
    first.stop()
    kernels = run_and_count(start_daemon("--cache-dir", tmp_path), 100_000, 3.5, 2.5)
    assert kernels["compiled"] == 0 and kernels["from_disk"] > 0


def test_a_damaged_cache_is_compiled_again(start_daemon, tmp_path):
    first = start_daemon("--cache-dir", tmp_path)
    run_and_count(first, 100_000, 3.5, 2.5)
    first.stop()
    for file in (path for path in tmp_path.rglob("*") if path.is_file()):
        file.write_bytes(file.read_bytes()[:-100] + b"?" * 100)
    second = start_daemon("--cache-dir", tmp_path)
    for _ in range(2):
        kernels = run_and_count(second, 100_000, 3.5, 2.5)
        assert kernels["compiled"] > 0 and kernels["from_disk"] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_mid_compilation_stops_the_daemon_cleanly(start_daemon, number):
    """NVRTC has handlers of its own for both."""
    daemon = start_daemon()
    for name in ("sin", "cos", "tan", "exp", "log", "erf", "tanh", "sqrt"):
        daemon.eval(f"sum({name}(arange(100000.0)))")
    daemon.send_signal(number)
    assert daemon.process.wait(PATIENCE_S) == 0

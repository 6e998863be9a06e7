"""hotmat.start(): a private daemon, which leaves nothing behind."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hotmat
from harness import BUILD, PATIENCE_S, ROOT, wait_for
from pages import blocks_of


@pytest.fixture(autouse=True)
def temp(monkeypatch, tmp_path):
    """The folder for temporary files. Each test must leave it empty."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setenv("PATH", f"{BUILD}/bin:{os.environ['PATH']}")
        monkeypatch.setenv("HOME", str(tmp_path))
        for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "CACHE_DIRECTORY", "STATE_DIRECTORY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setitem(sys.modules, "hotmat_daemon", None)
        yield Path(folder)
        assert not os.listdir(folder)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def python(program):
    command = [sys.executable, "-W", "error", "-u", "-c", f"import hotmat, os, sys\n{program}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def test_each_has_its_own_names_and_only_the_kernel_cache_stays(backend, temp, tmp_path):
    with (
        hotmat.start(backend=backend, max_names=7, allow_all=False) as c,
        hotmat.start(backend="cpu") as other,
    ):
        c.put("W", np.float32([[1, 2], [3, 4], [5, 6]]), persist=True)
        assert c.eval("relu(x @ W + 1)", x=[[1, 2, 3]]).tolist() == [[23, 29]]
        assert np.asarray(c["W"].sum()) == 21 and "W" not in other
        assert c.info()["limits"]["max_names"] == 7
        assert c.url is None and "http off" in c.log
        assert [folder.stat().st_mode & 0o777 for folder in temp.iterdir()] == [0o700, 0o700]
        with pickle.loads(pickle.dumps(c)) as copy:
            assert "W" in copy
        assert "W" in c
    assert not is_running(c.pid) and not is_running(other.pid)
    assert "ready" in c.log
    assert {path.name for path in tmp_path.iterdir()} - {".nv"} == {".cache"}  # the former is the driver's
    c.close()


def test_the_manual():
    names = {}
    exec("".join(b.text for b in blocks_of((ROOT / "docs/install.md").read_text()) if b.fence == "py"), names)
    assert names["y"].tolist() == [[23, 29]]


def test_a_port_and_a_state_folder_if_asked(tmp_path):
    state = tmp_path / "a b=--c"
    c = hotmat.start(backend="cpu", http=True, state_dir=state, allow_host=["a", "b"])
    with c, hotmat.connect(c.url) as remote:
        assert remote.info()["limits"]["save_ms"] == 10_000
        remote.put("v", np.arange(3))
    with hotmat.start(backend="cpu", state_dir=state, program=BUILD / "bin/hotmatd") as c:
        assert c.get("v").tolist() == [0, 1, 2]


def test_a_failed_start_says_why(monkeypatch):
    with pytest.raises(hotmat.BadRequestError, match='unknown option "--memroy"'):
        hotmat.start(memroy="1G")
    with pytest.raises(hotmat.BadRequestError, match="takes no socket"):
        hotmat.start(socket="x")
    with pytest.raises(hotmat.DisconnectedError, match="cannot use the folder /dev/null"):
        hotmat.start(backend="cpu", state_dir="/dev/null")
    monkeypatch.setenv("PATH", "/none")
    with pytest.raises(hotmat.DisconnectedError, match=r"hotmat\[daemon\]"):
        hotmat.start()


def test_a_temporary_folder_too_deep_for_a_socket(monkeypatch, tmp_path):
    (deep := tmp_path / ("d" * 100)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with hotmat.start(backend="cpu") as c:
        assert c.eval("6 * 7") == 42
    assert not Path(c.address).parent.exists()


def test_it_ends_with_its_last_user():
    c = hotmat.start(backend="cpu")
    pid, double = c.pid, c.prepare("2 * x", x=1)
    del c
    gc.collect()
    assert double(4) == 8
    del double
    gc.collect()
    assert not is_running(pid)


def test_it_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor() as pool:
        c, thread = pool.submit(
            lambda: (hotmat.start(backend="cpu"), os.readlink("/proc/thread-self"))
        ).result()
    wait_for(lambda: not os.path.exists(f"/proc/{thread}"), "the thread to end")
    with c:
        assert [c.eval("6 * 7") for _ in range(100)] == [42] * 100
        assert hotmat.connect(c.address).eval("6 * 7") == 42


def test_a_daemon_that_was_killed_is_cleared_away():
    with hotmat.start(backend="cpu") as c:
        os.kill(c.pid, signal.SIGKILL)


def test_forks_and_interrupts_leave_it_running_and_an_exit_ends_it():
    program = """
import signal, warnings
warnings.filterwarnings("ignore", ".*fork")
c = hotmat.start(backend="cpu")
for leave in (c.close, lambda: None):
    if not os.fork():
        assert c.eval("6 * 7") == 42
        leave()
        sys.exit()
    assert os.wait()[1] == 0
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.killpg(0, signal.SIGINT)
assert hotmat.connect(c.address).eval("6 * 7") == 42
print(c.pid)
"""
    out, err = python(program).communicate(timeout=PATIENCE_S)
    assert not err and not is_running(int(out))


def test_it_ends_when_python_is_killed_though_a_fork_lives_on(temp):
    program = """
import numpy as np, warnings
warnings.filterwarnings("ignore", ".*fork")
c = hotmat.start(backend="cpu")
c.put("v", np.arange(9), persist=True)
if os.fork():
    print(c.pid)
sys.stdin.read()
"""
    with python(program) as owner:
        pid = int(owner.stdout.readline())
        assert list(temp.iterdir())
        owner.kill()
        wait_for(lambda: not is_running(pid), "the daemon to end")


def test_the_daemon_deletes_no_folder_that_it_found_and_follows_only_its_parent(tmp_path):
    (tmp_path / "mine").touch()
    for options, cause in [
        ([f"--temp-dir={tmp_path}"], "File exists"),
        ([f"--parent={2**31 - 1}"], "has ended"),
    ]:
        command = ["hotmatd", "--http=off", f"--socket={tmp_path}/0.sock", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert done.returncode == 1 and cause in done.stderr
    assert os.listdir(tmp_path) == ["mine"]

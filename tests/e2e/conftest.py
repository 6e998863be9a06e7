"""Fixtures. A test that uses one runs on each backend, or on the one that $HOTMAT_TEST_BACKEND names."""

import os
import signal
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from command_line import CommandLine
from differential import Differential
from harness import Daemon, wait_for, why_no_cuda

CHOSEN_BACKEND = os.environ.get("HOTMAT_TEST_BACKEND")

# Dozens of daemons share the GPU here. With their usual 32 hardware queues each, some fail to start in time.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "4")

# A shell starts background jobs with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", params=[CHOSEN_BACKEND] if CHOSEN_BACKEND else ["cpu", "cuda"])
def backend(request: pytest.FixtureRequest) -> str:
    if request.param == "cuda" and not CHOSEN_BACKEND and (reason := why_no_cuda()):
        pytest.skip(reason)
    return str(request.param)


@pytest.fixture(scope="session")
def shared_daemons() -> Iterator[dict[str, Daemon]]:
    """By backend. They outlive a change of backend, which would restart a parametrised fixture."""
    daemons: dict[str, Daemon] = {}
    with ExitStack() as stack:
        yield daemons
        for daemon in daemons.values():
            stack.push(daemon)


@pytest.fixture
def daemon(
    backend: str, shared_daemons: dict[str, Daemon], tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Daemon]:
    """The daemon that tests share. Each finds it with no name and no job."""
    if backend not in shared_daemons:
        folder = tmp_path_factory.getbasetemp()
        # The workers' folders lie in one, where their daemons share the kernels that they compile.
        cache = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "kernels"
        shared_daemons[backend] = Daemon(backend, "--cache-dir", cache)
    shared = shared_daemons[backend]
    yield shared
    try:
        # A cancelled job lasts until its slice ends, and one whose sender has left may yet store.
        wait_for(lambda: not shared.info()["jobs"]["in_flight"], "the test's jobs to end")
        for name in shared.matrices():
            # A temporary may go by itself meanwhile.
            assert shared.request("DELETE", f"/v1/matrices/{name}").status in (204, 404)
        shared.connection.close()
    except OSError:
        # Stopping it shows its log with the test that broke it, and the next test gets a new one.
        with shared_daemons.pop(backend):
            raise


@pytest.fixture
def start_daemon(backend: str) -> Iterator[Callable[..., Daemon]]:
    """start_daemon("--memory", 1 << 20) gives a test a daemon of its own, stopped after the test."""
    with ExitStack() as stack:

        def start(
            *options: object, env: Mapping[str, str] | None = None, users: Sequence[str] = ()
        ) -> Daemon:
            return stack.enter_context(Daemon(backend, *options, env=env, users=users))

        yield start


@pytest.fixture
def differential(daemon: Daemon, request: pytest.FixtureRequest) -> Differential:
    """Each test has its own seed, the same on every backend. $HOTMAT_TEST_SEED changes them all."""
    name = request.node.name.replace(daemon.backend, "")
    return Differential(daemon, zlib.crc32(name.encode()) + int(os.environ.get("HOTMAT_TEST_SEED", "0")))


@pytest.fixture
def hotmat(daemon: Daemon, tmp_path: Path) -> CommandLine:
    """The command line, run in the test's own folder against the shared daemon."""
    return CommandLine(daemon.socket_path, tmp_path)

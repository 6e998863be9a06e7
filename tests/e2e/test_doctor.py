"""hotmat doctor, and the daemon's choice of a CUDA module, on machines that are made of mock libraries."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from command_line import CommandLine
from harness import BUILD, PATIENCE_S, ROOT

MOCKS = Path(__file__).parent / "mock_cuda"
H100, V100, PROHIBITED, EXCLUSIVE, POOLLESS = "90,0,1", "70,0,1", "90,2,1", "90,3,1", "90,0,0"
LATE_LIBRARIES = {12: ["libcusolver.so.11", "libcufft.so.11"], 13: ["libcusolver.so.12", "libcufft.so.12"]}


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    """The programs lie here too, where their run path leads to no real module."""
    folder = tmp_path_factory.mktemp("mocks")

    def build(name, source, *options):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", name, MOCKS / source, *options]
        subprocess.run(command, cwd=folder, check=True)

    build("libcuda.so.1", "driver.c")
    for major in (12, 13):
        runtime = f"libmockrt.so.{major}"  # a name that no real toolkit can answer to
        build(runtime, "runtime.c", f"-DMAJOR={major}")
        own_folder = f"-Wl,-rpath,$ORIGIN/cuda{major}"
        includes = [f"-I{ROOT}/daemon", f"-I{ROOT}/include"]
        build(f"libhotmat-cuda{major}.so", "module.c", runtime, own_folder, *includes)
    (folder / "bin").mkdir()
    for program in ("hotmat", "hotmatd"):
        shutil.copy(BUILD / "bin" / program, folder / "bin")
    return folder


class Machine:
    """`modules` are the build's, and `toolkits` those whose libraries only their module's run path finds."""

    def __init__(
        self, mocks, folder, driver=13000, cards=(H100,), modules=(12, 13), toolkits=(12, 13), **env
    ):
        self.mocks, self.folder = mocks, folder
        for name in ["libcuda.so.1", *(f"libhotmat-cuda{major}.so" for major in modules)]:
            shutil.copy(mocks / name, folder)
        for major in toolkits:
            (folder / f"cuda{major}").mkdir()
            for name in [f"libmockrt.so.{major}", *LATE_LIBRARIES[major]]:
                shutil.copy(mocks / f"libmockrt.so.{major}", folder / f"cuda{major}" / name)
        self.hotmat = CommandLine(folder / "none.sock", folder, program=mocks / "bin/hotmat")
        self.hotmat.env.pop("CUDA_VISIBLE_DEVICES", None)
        libraries = ":".join(filter(None, [str(folder), self.hotmat.env.get("LD_LIBRARY_PATH")]))
        self.hotmat.env |= {"LD_LIBRARY_PATH": libraries, "MOCK_CUDA_CARDS": " ".join(cards), **env}
        self.hotmat.env["MOCK_CUDA_VERSION"] = str(driver)

    def findings(self, topic, *words, status=1):
        """Each as "verdict: found | advice"."""
        report = self.hotmat.json("doctor", *words, status=status)
        assert report["problems"] == sum(found["verdict"] == "problem" for found in report["findings"])
        assert all(found.get("advice") for found in report["findings"] if found["verdict"] == "problem")
        return [
            f"{found['verdict']}: {found['found']} | {found.get('advice', '')}"
            for found in report["findings"]
            if found["topic"] == topic
        ]

    def daemon_says(self):
        command = [self.mocks / "bin/hotmatd", "--backend=cuda", "--http=off", "--socket=0.sock"]
        command += ["--state-dir=state", "--cache-dir=cache"]
        options = {"cwd": self.folder, "env": self.hotmat.env, "timeout": PATIENCE_S}
        return subprocess.run(command, capture_output=True, text=True, **options).stderr


@pytest.fixture
def machine(mocks, tmp_path_factory):
    return lambda **parts: Machine(mocks, tmp_path_factory.mktemp("m"), **parts)


def has(finding, *parts):
    return finding.startswith(parts[0]) and all(part in finding for part in parts)


def test_a_whole_machine_has_no_problem(machine, daemon):
    whole = machine()
    text = whole.hotmat("doctor", "--socket", daemon.socket_path).decode()
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[:5] == [
        f"ok driver for CUDA 13.0: {whole.folder}/libcuda.so.1",
        "ok card device 0: Mock 90, compute capability 9.0, 16.0 GiB",
        f"ok libraries the backend for CUDA 13 loads, with {whole.folder}/cuda13/libmockrt.so.13",
        f"ok libraries cuSOLVER, for factorisations: {whole.folder}/cuda13/libcusolver.so.12",
        f"ok libraries cuFFT, for FFTs: {whole.folder}/cuda13/libcufft.so.12",
    ]
    assert lines[5].startswith("ok libraries OpenBLAS")
    assert lines[6] == f"ok socket {daemon.socket_path} is open"
    assert lines[7].startswith(f"ok daemon hotmatd {daemon.info()['version']}, backend {daemon.backend}")
    assert ("on the CPU, though a GPU is ready" in text) == (daemon.backend == "cpu")


def test_with_no_driver_it_still_looks_at_the_rest(machine):
    stub = machine(driver=0)
    assert has(*stub.findings("driver"), "", "only a stub", "version 570 or later")
    (stub.folder / "libcuda.so.1").write_text("")
    assert has(*stub.findings("driver"), "", "there is no NVIDIA driver", "version 570 or later")
    assert "PCI bus" in stub.findings("card")[0]
    assert has(stub.findings("libraries")[0], "ok", "CUDA 13 loads")
    assert "there is no NVIDIA driver" in stub.daemon_says()


def test_a_driver_that_is_too_old(machine):
    old = machine(driver=12040)
    assert has(*old.findings("driver"), "problem", "for CUDA 12.4, and 12.8 is the least", "570")
    assert has(*old.findings("card"), "ok", "Mock 90")
    assert "for CUDA 12.4, and 12.8 is the least" in old.daemon_says()


@pytest.mark.parametrize(
    ("parts", "major"),
    [
        ({}, 13),
        ({"driver": 14010}, 13),
        ({"driver": 12090}, 12),
        ({"toolkits": [12]}, 12),
        ({"modules": [12]}, 12),
    ],
)
def test_both_take_the_newest_module_that_can_run(machine, parts, major):
    made = machine(**parts)
    assert has(made.findings("libraries")[0], "ok", f"CUDA {major} loads", f"libmockrt.so.{major}")
    assert f"the mock of CUDA {major} was opened" in made.daemon_says()


@pytest.mark.parametrize(
    ("parts", "found", "advice"),
    [
        ({"toolkits": []}, "CUDA 13 cannot load (libmockrt.so.13", "hotmat[cuda13]"),
        ({"toolkits": [], "modules": [12]}, "CUDA 12 cannot load (libmockrt.so.12", "hotmat[cuda12]"),
        ({"toolkits": [13], "driver": 12080}, "CUDA 12 cannot load", "hotmat[cuda12]"),
        ({"modules": [13], "driver": 12080}, "no CUDA backend for a driver of CUDA 12.8", "driver 580"),
        ({"modules": []}, "this build has no CUDA backend", "toolkit of CUDA 13.0"),
    ],
)
def test_a_missing_module_or_toolkit_is_named(machine, parts, found, advice):
    made = machine(**parts)
    assert has(made.findings("libraries")[0], "problem", found, advice)
    assert found in made.daemon_says()


@pytest.mark.parametrize(
    ("file", "verdict", "advice"),
    [("cuda13/libcufft.so.12", "problem", "hotmat[cuda13]"), ("libopenblas.so.0", "note", "libopenblas0")],
)
def test_a_library_that_is_loaded_late_is_tried_too(machine, file, verdict, advice):
    made = machine()
    (made.folder / file).write_text("")
    (finding,) = [finding for finding in made.findings("libraries") if not finding.startswith("ok")]
    assert has(finding, verdict, f"cannot load ({made.folder / file}", advice)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"cards": [V100]}, [("problem", "capability 7.0", "too old")]),
        ({"cards": [V100, H100]}, [("note", "device 0", "too old"), ("ok", "device 1")]),
        ({"cards": [PROHIBITED]}, [("problem", "nvidia-smi -c DEFAULT")]),
        ({"cards": [EXCLUSIVE]}, [("note", "Only one process")]),
        ({"cards": [POOLLESS]}, [("problem", "no memory pools")]),
        ({"cards": []}, [("", "error 100, no device", "--gpus all")]),
        ({"cards": [], "CUDA_VISIBLE_DEVICES": "7"}, [("", 'CUDA_VISIBLE_DEVICES="7"', "unset")]),
        ({"MOCK_CUDA_ERROR": "803"}, [("problem", "error 803, mock failure", "reboot")]),
        ({"MOCK_CUDA_ERROR": "999"}, [("problem", "error 999", "dmesg")]),
    ],
)
def test_the_cards(machine, parts, expected):
    for finding, wanted in zip(machine(**parts).findings("card"), expected, strict=True):
        assert has(finding, *wanted), finding


def test_each_kind_of_bad_socket(machine):
    made = machine()
    (made.folder / "file").touch()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(made.folder / "stale"))
    for path, *wanted in [
        ("none", "note", "does not exist"),
        ("stale", "note", "a daemon that has gone"),
        ("file", "problem", "is not a socket"),
        ("x" * 108, "problem", "at most 107 bytes"),
    ]:
        assert has(*made.findings("socket", "--socket", path), *wanted)
        assert has(*made.findings("daemon", "--socket", path), "problem", "`hotmatd`", "hotmat.start()")
    assert (made.folder / "stale").exists()
    out, err = made.hotmat.run("doctor", "--socket", "a\x1b[2J\nb", status=1)
    assert b"a?[2J?b does not exist" in out and not err


def test_it_finds_the_users_own_socket(machine, daemon):
    made = machine()
    (made.folder / "hotmat").mkdir()
    (made.folder / "hotmat/0.sock").symlink_to(daemon.socket_path)
    made.hotmat.env |= {"HOTMAT_SOCKET": "", "XDG_RUNTIME_DIR": str(made.folder)}
    assert made.findings("socket", status=0) == [f"ok: {made.folder}/hotmat/0.sock is open | "]


def test_another_program_on_the_socket(machine):
    made = machine()

    def answer(listener):
        for _ in range(2):
            with listener.accept()[0] as connection:
                if connection.recv(4096):
                    connection.sendall(b"hello\n")

    with socket.create_server(str(made.folder / "other"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=answer, args=[listener], daemon=True).start()
        assert has(
            *made.findings("daemon", "--socket", "other"), "problem", "does not speak hotmat's protocol"
        )


@pytest.mark.large
def test_a_daemon_that_hangs(machine, start_daemon):
    daemon = start_daemon()
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        assert has(*machine().findings("daemon", "--socket", daemon.socket_path), "problem", "did not answer")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)

"""Programs that are sent again and again. On a GPU they become fused, and small ones stay resident."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotmat
from harness import Daemon

LAYERS = "relu(relu(x @ W + {k}) @ W - 1)"


def whole(seed, *shape):
    """So that every order of summing gives the same bits."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("float32")


def layers(x, w, k):
    return np.maximum(np.maximum(x @ w + k, 0) @ w - 1, 0)


@pytest.fixture(scope="module")
def daemon(backend):
    with Daemon(backend, "--stay-awake", "50ms") as daemon:
        yield daemon


@pytest.fixture
def steady(daemon):
    with hotmat.connect(daemon.socket_path) as client:
        yield client


def put_in_steady_use(daemon, *calls):
    for call in calls * 12:
        call()
    daemon.wait_for_kernels()


def only_on_gpu(daemon):
    if daemon.backend != "cuda":
        pytest.skip("only the CUDA backend fuses")


def test_a_trickle_sees_each_input_and_each_new_weight(daemon, steady):
    steady.put("W", w := whole(0, 96, 96))
    f = steady.prepare(LAYERS.format(k=1), x=whole(0, 8, 96))
    put_in_steady_use(daemon, lambda: f(whole(0, 8, 96)))
    for i, pause in enumerate([0, 0, 0.001, 0.002, 0.004, 0.005] * 25 + [0.08, 0]):
        if i % 20 == 0:
            steady.put("W", w := whole(i, 96, 96))
        x = whole(i, 8, 96)
        time.sleep(pause)
        np.testing.assert_array_equal(f(x), layers(x, w, 1))


def test_more_programs_and_jobs_than_stay_resident_beside_heavy_work(daemon, steady):
    steady.put("W", w := whole(1, 96, 96))
    programs = [steady.prepare(LAYERS.format(k=k), x=whole(0, 8, 96)) for k in range(18)]
    put_in_steady_use(daemon, *(lambda f=f: f(whole(0, 8, 96)) for f in programs))

    def send(thread):
        rng = np.random.default_rng(thread)
        for turn in range(12):
            choices = rng.integers(rng.choice([1, 3, 18]), size=rng.choice([1, 5, 60]))
            jobs = [(k, whole([thread, turn, i], 8, 96)) for i, k in enumerate(choices)]
            futures = [programs[k].submit(x) for k, x in jobs]
            if thread == 0 and turn % 4 == 2:
                assert steady.eval("i = arange(8192); sum(i[:, None] + i)") == 8191 * 8192 * 8192
            for (k, x), future in zip(jobs, futures, strict=True):
                np.testing.assert_array_equal(future.result(), layers(x, w, k))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(send, range(4)))


def test_a_bad_index_fails_its_own_job_alone(daemon, steady):
    steady.put("W", w := whole(2, 96, 96))
    good = np.array([3, 95, -1, 0])
    f = steady.prepare("relu(W[ids] @ W)", ids=good)
    put_in_steady_use(daemon, lambda: f(good))
    for bad in (96, -97, 1 << 40):
        futures = [f.submit(ids) for ids in (good, np.array([3, bad, 1, 0]), good)]
        assert isinstance(futures[1].exception(), hotmat.Error)
        for future in futures[::2]:
            np.testing.assert_array_equal(future.result(), np.maximum(w[good] @ w, 0))


def test_a_deterministic_program_keeps_its_bits(daemon, steady):
    rng = np.random.default_rng(3)
    steady.put("W", rng.standard_normal((96, 96), "float32"))
    x = rng.standard_normal((8, 96), "float32")
    f = steady.prepare("softmax(tanh(x @ W) @ W, axis=1)", x=x).using(deterministic=True)
    first = f(x)
    put_in_steady_use(daemon, lambda: f(x))
    np.testing.assert_array_equal(f(x), first)


def test_explain_and_profile_say_what_is_fused(daemon, steady):
    only_on_gpu(daemon)
    steady.put("W", w := whole(4, 96, 96))
    text, inputs = LAYERS.format(k=100), {"x": whole(4, 8, 96)}
    steps = steady.run(text, inputs, explain=True).details["steps"]
    assert all(step["kernel"] != "fused" and "the program is fused: phase" in step["why"] for step in steps)

    put_in_steady_use(daemon, lambda: steady.eval(text, **inputs))
    assert {step["kernel"] for step in steady.run(text, inputs, explain=True).details["steps"]} == {"fused"}
    profiled = steady.run(text, inputs, profile=True)
    np.testing.assert_array_equal(profiled.outputs[0], layers(inputs["x"], w, 100))
    assert all(step["kernel"] == "fused" and 0 < step["us"] < 1e6 for step in profiled.details["steps"])


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("cumsum(x * 2, axis=1)", {}, "running sum"),
        ("y = x; repeat 100 { y = tanh(y) }; y", {}, "loop"),
        ("exp(x)", {"deterministic": True}, "deterministic"),
        ("i = arange(8192); sum(i[:, None] + i) + x", {}, "large"),
    ],
)
def test_explain_says_why_a_program_is_not_fused(daemon, steady, text, options, reason):
    only_on_gpu(daemon)
    steps = steady.run(text, {"x": whole(5, 8, 96)}, explain=True, **options).details["steps"]
    assert reason in steps[0]["why"].partition("the program is not fused, since")[2]


def test_a_prepared_program_sees_every_change_of_its_names(daemon, steady):
    """Each change is followed by two calls, since the second may lean on what the first found."""
    rng = np.random.default_rng(0)
    steady.run("store def bias(y) { return y + 0 }")
    steady.put("W", w := whole(0, 4, 4))
    calls = [steady.prepare(text, x=whole(0, 3, 4)) for text in ("x @ W", "bias(x @ W)")]
    scaled, offset = steady.prepare("(x @ W)[:k]", x=whole(0, 3, 4), k=1), 0
    with hotmat.connect(daemon.socket_path) as other:
        for turn in range(150):
            writer, x = rng.choice([steady, other]), whole(turn, rng.choice([3, 3, 3, 5, 20]), 4)
            match rng.integers(6):
                case 0:
                    writer.put("W", w := whole(turn, 4, rng.integers(1, 6)).astype(rng.choice(["f4", "f8"])))
                case 1:
                    steady.submit("store W = W + 1")  # not waited for
                    w = w + 1
                case 2:
                    writer.run(f"store def bias(y) {{ return y + {(offset := turn)} }}")
                case 3:
                    writer.delete("W")
                    with pytest.raises(hotmat.NotFoundError):
                        calls[0](x)
                    writer.put("W", w)
            for k in (1, 2):
                np.testing.assert_array_equal(calls[0](x), x @ w, strict=True)
                np.testing.assert_array_equal(calls[1](x), x @ w + offset, strict=True)
                np.testing.assert_array_equal(scaled(x, k), (x @ w)[:k], strict=True)

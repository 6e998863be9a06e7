import numpy as np
import pytest

from harness import Refusal

LOOPS = [
    """
repeat n {
  x = (x * 3 + 1) % 17
}
x""",
    # Each reads the other's old value.
    """
y = x * 2
repeat n {
  old = x
  x = y
  y = (old + y) % 19
}
x, y""",
    # Neither can be updated in place.
    """
repeat n {
  x = (x[::-1] + x * 2) % 23
  A = (A.T + x) % 7
}
x, A""",
    """
repeat n {
  x = (A @ x - max(x)) % 13
}
x""",
    """
repeat n {
  x = (S @ x + cumsum(sort(x))) % 11
}
x""",
    """
repeat n {
  repeat 3 until x[0] == 4 {
    x = (x + 1) % 7
  }
  x = (x * 2 + x[1]) % 29
}
x""",
    """
total = sum(x) * 0
i = sum(zeros(1, dtype=int64))
repeat n until total > 40 {
  total = total + abs(A[i % A.shape[0]][0])
  i = i + 1
}
total, i""",
    # The number of entries is known only as each pass runs.
    """
repeat n {
  x = (sparse(where(A > x, A, 0)) @ x + 1) % 5
}
x""",
]


@pytest.mark.parametrize("program", LOOPS, ids=range(len(LOOPS)))
def test_loops(differential, program):
    for size, passes in ((5, 0), (5, 1), (5, 2), (5, 37), (300, 5)):
        inputs = {"x": differential.whole(size, "float32"), "A": differential.whole((size, size), "float32")}
        inputs |= {"S": differential.sparse((size, size), "float32", 0.3), "n": passes}
        differential.add(program, inputs)
    differential.check()


def test_the_reply_counts_each_loops_passes(daemon):
    reply = daemon.job("""
        k = ones(())
        repeat 100 until k > 1000 { k = k * 2 }
        repeat 5 until k > 0 { k = k + 1 }
        repeat 3 until k < 0 { repeat 2 { k = k + 1 } }
        repeat 2000 until k >= 2500 { k = k + 1 }
        k""")
    assert reply.outputs == [2500]
    loops = [(loop["passes"], loop["converged"]) for loop in reply.json["loops"]]
    assert loops == [(10, True), (0, True), (3, False), (1470, True)]


@pytest.mark.parametrize("lines", [1, 8, 16, 30])
def test_a_counted_loop_makes_every_pass_once(daemon, lines):
    """On a GPU, the body's length and the count decide how passes are dealt out to graphs."""
    body = "x = (cumsum(x) + 1) % 10007\n" * lines
    states = [np.arange(5)]
    for _ in range(300 * lines):
        states.append((np.cumsum(states[-1]) + 1) % 10007)
    for passes in (2, 16, 17, 33, 127, 128, 129, 135, 161, 300):
        program = f"x = start; repeat {passes} {{ {body} }}\nx"
        for profile in (False, False, True):
            reply = daemon.job(program, {"start": states[0]}, profile=profile)
            assert reply.outputs[0].tolist() == states[passes * lines].tolist()
            daemon.wait_for_kernels()


@pytest.mark.parametrize("body", ["x = x + 1", "repeat 1000000000000 { x = x + 1 }"])
def test_a_loop_whose_work_nothing_uses_ends_at_once(daemon, body):
    program = f"x = ones(9); repeat 1000000000000 {{ {body} }}\nones(1)"
    loops = daemon.job(program).json["loops"]
    assert [(loop["passes"], loop["converged"]) for loop in loops] == [(10**12, False)]
    whys = [step["why"] for step in daemon.job(program, explain=True).json["steps"]]
    assert "nothing that the loop computes is used" in whys


def test_a_loop_leaves_its_operands_alone_and_stores_once(daemon):
    daemon.put("start", np.arange(4.0))
    reply = daemon.job("x = start; repeat 50 { store x = x + 1; last = x * 2 }\nlast")
    assert [matrix["name"] for matrix in reply.json["stored"]] == ["x"]
    assert reply.outputs[0].tolist() == [100, 102, 104, 106]
    assert daemon.get("x").tolist() == [50, 51, 52, 53]
    assert daemon.get("start").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "rest",
    [
        "{ x = x + 1 }",
        "until x[0] < 0 { x = x + 1 }",
        "{ repeat 1000000 { x = x + 1 } }",
        "{ x = x + sum(sparse(reshape(x, (2, -1)))) }",
    ],
    ids=["flat", "tested", "nested", "sparse"],
)
def test_a_loop_stops_at_its_timeout(daemon, rest):
    daemon.put("x", np.zeros(8))
    with pytest.raises(Refusal) as refusal:
        daemon.job(f"repeat 1000000000000 {rest}\nstore x = x", timeout_ms=100)
    assert (refusal.value.status, refusal.value.code) == (504, "timeout")
    assert daemon.eval("sum(x + 1)") == 8


def test_a_bad_index_in_a_late_pass_fails_the_job(daemon):
    with pytest.raises(Refusal) as refusal:
        daemon.eval("i = sum(x); t = i; repeat 500 { t = t + x[i]; i = i + 1 }\nt", x=np.zeros(300, "int64"))
    assert refusal.value.code == "shape"


@pytest.mark.parametrize(
    "program",
    [
        "repeat 0 { store w = ones((2,)) }",
        "repeat 9 until k >= n { k = k + 1; store w = ones((2,)) * k }",
        "repeat 9 until k >= n { k = k + 1; store w = 5 }",
        "repeat 9 until k >= n { k = k + 1; store w = sparse(eye(2) * k) }",
        "repeat 9 until k >= n { k = k + 1; y = k * 2 }; store w = y",
        "repeat 3 { repeat 9 until k >= n { k = k + 1; store w = ones((2,)) * k } }",
        "repeat 9 until k >= n { k = k + 1; y = k }; repeat 2 until k >= n { y = k }; store w = y",
    ],
)
def test_a_name_that_every_pass_skipped_has_no_value(daemon, program):
    daemon.put("w", np.arange(5.0))
    with pytest.raises(Refusal, match="made no pass"):
        daemon.eval("k = 0; " + program, n=0)
    assert daemon.get("w").tolist() == [0, 1, 2, 3, 4]
    if "until" in program:
        daemon.eval("k = 0; " + program, n=2)
        assert daemon.get("w").shape != (5,)


def test_a_later_loop_can_give_a_skipped_name_its_value(daemon):
    program = "k = 0; repeat 9 until k >= n { k = k + 1; y = k }; repeat 2 until k > 5 { y = k + 7 }; y"
    assert daemon.eval(program, n=0) == 7

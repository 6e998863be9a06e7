"""Jobs that are sent now and fetched later."""

import io
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import PATIENCE_S, job_request, to_file, wait_for

ENDLESS = "x = ones((8, 8)); repeat 1000000000000 { x = x * x }; store y = x"
WAIT = f"?wait_ms={PATIENCE_S * 2000}"


def post(client, expr, inputs=None, as_form=False, **options):
    return client.request(*job_request(expr, inputs or {}, {"async": True, **options}, as_form))


def submit(client, expr, inputs=None, **options):
    """The job's path."""
    reply = post(client, expr, inputs, **options).ok()
    assert (reply.status, reply.json["state"]) == (202, "pending")
    assert reply.headers["Location"] == f"/v1/jobs/{reply.json['id']}"
    return reply.headers["Location"]


def finish(client, expr, inputs=None, **options):
    """The job's path, once it has ended."""
    path = submit(client, expr, inputs, **options)
    assert client.request("GET", path + WAIT).status != 202
    return path


def failure(reply):
    return reply.status, reply.json["error"]["code"], reply.json.get("state")


def start_waiting(daemon, path):
    """A connection whose GET the daemon has begun on."""
    client = daemon.connect()
    client.send("GET", path + WAIT, None, {"Expect": "100-continue", "Transfer-Encoding": "chunked"})
    assert client.connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    client.connection.send(b"0\r\n\r\n")
    return client


def listed(client):
    reply = client.request("GET", "/v1/jobs").ok().json
    return [(f"/v1/jobs/{job['id']}", job["state"]) for job in reply["jobs"]], reply["total"]


def is_empty(daemon):
    held = {name: value for name, value in daemon.metrics().items() if "async" in name}
    return len(held) == 3 and not any(held.values())


@pytest.mark.parametrize("as_form", [False, True])
@pytest.mark.parametrize("size", [3, 20_000])
def test_a_result_is_kept_until_it_is_deleted(daemon, as_form, size):
    x = np.arange(float(size))
    with daemon.connect() as sender:
        path = submit(sender, "store y = x + 1; y * 2", {"x": x}, as_form=as_form, share=True)
    assert re.fullmatch("/v1/jobs/[0-9a-f]{32}", path)
    reply = daemon.request("GET", path + WAIT)
    assert (reply.status, reply.json["id"], reply.json["state"]) == (200, path[-32:], "done")
    assert reply.json["stored"] == [daemon.matrices()["y"]] and reply.json["stored"][0]["share"]
    np.testing.assert_array_equal(reply.outputs[0], 2 * x + 2, strict=True)
    assert daemon.request("GET", path + "?wait_ms=0").body == reply.body
    for query, headers in (("?format=npy", {}), ("", {"Accept": "application/x-npy"})):
        file = daemon.request("GET", path + query, None, headers).ok().body
        np.testing.assert_array_equal(np.load(io.BytesIO(file)), 2 * x + 2, strict=True)
    assert daemon.request("DELETE", path).json == {"id": path[-32:], "state": "done"}
    for method in ("GET", "DELETE"):
        assert failure(daemon.request(method, path)) == (404, "not_found", None)


def test_a_plain_program_outlasts_its_request(daemon):
    path = daemon.request("POST", "/v1/jobs?async", b"1 + 2").headers["Location"]
    assert daemon.request("GET", path + WAIT).outputs == [3]


def test_a_result_that_does_not_suit_one_format_stays_for_another(start_daemon):
    daemon = start_daemon("--max-json-values", 10)
    path = finish(daemon, "store y = 1; arange(11), 5")
    assert failure(daemon.request("GET", path)) == (413, "too_large", None)
    assert failure(daemon.request("GET", path + "?format=npy")) == (400, "bad_request", None)
    assert np.load(io.BytesIO(daemon.request("GET", path + "?format=npz").body))["arr_1"] == 5


def test_a_jobs_own_format_is_checked_and_is_the_default(daemon):
    path = finish(daemon, "[1, 2]", format="csv")
    assert daemon.request("GET", path).headers["Content-Type"] == "text/csv"
    assert daemon.request("GET", path + "?format=json").outputs[0].tolist() == [1, 2]
    assert failure(daemon.request("GET", finish(daemon, "store y = 1; 1, 2", format="npy")))[2] == "failed"
    assert daemon.request("GET", finish(daemon, "ones((9,)) + 1", explain=True) + "?format=npy").json["steps"]
    assert daemon.matrices() == {}


def test_a_failed_job_answers_with_its_error(daemon):
    reply = daemon.request("GET", finish(daemon, "x = 1\nx + $"))
    assert failure(reply) == (400, "syntax", "failed") and reply.json["error"]["line"] == 2
    assert failure(daemon.request("GET", finish(daemon, "nobody"))) == (404, "not_found", "failed")


def test_delete_cancels_a_pending_job(daemon):
    path = submit(daemon, ENDLESS)
    for query in ("", "?wait_ms=20", "?format=npy"):
        reply = daemon.request("GET", path + query)
        assert (reply.status, reply.json) == (202, {"id": path[-32:], "state": "pending"})
    with start_waiting(daemon, path) as first, start_waiting(daemon, path) as second:
        assert daemon.request("DELETE", path).json["state"] == "cancelled"
        for reply in (first.receive(), second.receive(), daemon.request("GET", path)):
            assert failure(reply) == (409, "cancelled", "cancelled")
    assert daemon.matrices() == {} and daemon.info()["jobs"]["in_flight"] == 0


def test_a_cancel_that_races_the_end_tells_which_won(daemon):
    daemon.put("n", 0)
    states = [daemon.request("DELETE", submit(daemon, "store n = n + 1")).json["state"] for _ in range(100)]
    assert set(states) <= {"done", "cancelled"} and daemon.get("n") == states.count("done")


def test_a_waiter_that_leaves_does_not_take_the_job_along(start_daemon):
    daemon = start_daemon()
    path = submit(daemon, ENDLESS)
    start_waiting(daemon, path).connection.close()
    wait_for(lambda: daemon.info()["connections"] == 1, "the waiter's connection to close")
    assert daemon.request("GET", path).status == 202
    daemon.request("DELETE", path).ok()


def test_a_result_may_be_deleted_while_it_is_being_sent(start_daemon):
    daemon = start_daemon("--request-timeout", "1h")
    path = submit(daemon, "arange(2000000)", format="npy")
    with daemon.connect(unix=True) as slow:
        slow.send("GET", path + WAIT)
        slow.connection.sock.recv(1, socket.MSG_PEEK)
        daemon.request("DELETE", path).ok()
        assert daemon.metrics()["hotmat_http_async_bytes"] > 16_000_000
        np.testing.assert_array_equal(np.load(io.BytesIO(slow.receive().body)), np.arange(2_000_000))
    wait_for(lambda: is_empty(daemon), "the result to go")


def test_a_job_answers_to_its_owner_alone(start_daemon):
    daemon = start_daemon(users=["bob"])
    pending, done = submit(daemon, ENDLESS), finish(daemon, "1")
    with daemon.connect(user="bob") as bob:
        paths = [pending, done, "/v1/jobs/" + "0" * 32, "/v1/jobs/" + "x/" * 200]
        replies = [bob.request(method, path) for method in ("GET", "DELETE") for path in paths]
    assert {(reply.status, reply.body) for reply in replies} == {(404, replies[0].body)}
    assert [daemon.request("GET", path).status for path in (pending, done)] == [202, 200]
    daemon.request("DELETE", pending).ok()


def test_the_list_has_the_callers_own_jobs_newest_first(start_daemon):
    daemon = start_daemon(users=["ann", "bob"])
    ann, bob = daemon.connect(user="ann"), daemon.connect(user="bob")
    assert listed(ann) == ([], 0)
    done, others, failed = finish(ann, "1"), finish(bob, "2"), finish(ann, "missing")
    pending = submit(ann, ENDLESS)
    assert listed(ann) == ([(pending, "pending"), (failed, "failed"), (done, "done")], 3)
    for path in (done, pending):
        ann.request("DELETE", path).ok()
    assert listed(ann) == ([(pending, "cancelled"), (failed, "failed")], 2)
    assert listed(bob) == ([(others, "done")], 1)
    bob.request("DELETE", others).ok()
    assert listed(bob) == ([], 0)


def test_a_long_list_is_cut_and_says_how_long_it_is(start_daemon):
    daemon = start_daemon()
    paths = [submit(daemon, "1") for _ in range(502)]
    jobs, total = listed(daemon)
    assert ([path for path, _ in jobs], total) == (paths[::-1][:500], 502)


def test_a_job_that_is_being_refused_is_never_listed(start_daemon):
    daemon = start_daemon("--max-queued-jobs", 1)
    blocker = submit(daemon, ENDLESS)

    def statuses_of_posts():
        with daemon.connect() as client:
            return {post(client, "1").status for _ in range(300)}

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(statuses_of_posts) for _ in range(4)]
        while not all(sender.done() for sender in senders):
            assert listed(daemon) == ([(blocker, "pending")], 1)
    assert [sender.result() for sender in senders] == [{429}] * 4


def test_an_async_job_has_a_time_limit_of_its_own(start_daemon):
    daemon = start_daemon("--job-timeout", "50ms", "--async-timeout", "300ms")
    for options, limit in (({}, "--async-timeout"), ({"timeout_ms": 100}, "timeout_ms")):
        reply = daemon.request("GET", finish(daemon, ENDLESS, **options))
        assert failure(reply) == (504, "timeout", "failed") and limit in reply.json["error"]["message"]


def test_a_result_goes_after_its_time_and_no_sooner(start_daemon):
    daemon = start_daemon("--async-keep", "300ms")
    start = time.monotonic()
    path = submit(daemon, "1")
    wait_for(lambda: daemon.request("GET", path).status == 404, "the result to go")
    assert time.monotonic() - start >= 0.29, "it went early"
    assert "--async-keep" in daemon.request("GET", path).json["error"]["message"]
    assert is_empty(daemon)


@pytest.mark.parametrize("option", ["--max-async-jobs", "--max-queued-jobs"])
def test_one_job_too_many_is_refused_at_once(start_daemon, option):
    daemon = start_daemon(option, 2, users=["bob"])
    paths = [submit(daemon, ENDLESS) for _ in range(2)]
    reply = post(daemon, "store z = 1")
    assert (*failure(reply), reply.headers["Retry-After"]) == (429, "busy", None, "1")
    assert option in reply.json["error"]["message"]
    with daemon.connect(user="bob") as bob:
        bob.request("DELETE", finish(bob, "1")).ok()
    for path in paths * 2:
        daemon.request("DELETE", path).ok()
    assert daemon.matrices() == {} and is_empty(daemon)
    finish(daemon, "1")


@pytest.mark.parametrize("options", [("--user-memory", "3M"), ("--http-memory", "16M")])
def test_what_does_not_fit_is_refused_and_nothing_kept_is_dropped(start_daemon, options):
    daemon = start_daemon(*options, users=["bob"])
    kept = [finish(daemon, "ones((100000,))", format="npy") for _ in range(3)]
    late = daemon.request("GET", finish(daemon, "store y = 1; ones((100000,))"))
    assert failure(late) == (507, "out_of_memory", "failed") and options[0] in late.json["error"]["message"]
    early = post(daemon, "store y = x[0]", {"x": np.ones(100_000)}, as_form=True)
    assert failure(early) == (507, "out_of_memory", None) and options[0] in early.json["error"]["message"]
    assert daemon.matrices() == {}
    assert [daemon.request("GET", path).status for path in kept] == [200] * 3
    with daemon.connect(user="bob") as bob:
        assert bob.request("GET", finish(bob, "ones((100000,))", format="npy")).status == 200
    daemon.request("DELETE", kept[0]).ok()
    assert daemon.request("GET", finish(daemon, "ones((100000,))", format="npy")).status == 200


def test_kept_results_never_starve_other_requests(start_daemon):
    daemon = start_daemon("--http-memory", "1M")
    for _ in range(1000):
        if (reply := post(daemon, "1")).status != 202:
            break
    assert failure(reply) == (507, "out_of_memory", None)
    assert daemon.metrics()["hotmat_http_async_bytes"] <= 2**18
    daemon.put("x", to_file(np.ones(95_000)))


@pytest.mark.parametrize(
    ("backend", "number", "code", "exit_status"),
    [("cpu", signal.SIGTERM, "cancelled", 0), ("unruly", signal.SIGUSR1, "device_lost", 1)],
)
def test_the_daemons_end_answers_the_waiters(start_daemon, number, code, exit_status):
    daemon = start_daemon()
    finish(daemon, "ones((9, 9))")
    paths = [submit(daemon, ENDLESS) for _ in range(3)]
    with start_waiting(daemon, paths[0]) as waiter:
        daemon.send_signal(number)
        assert waiter.receive().json["error"]["code"] == code
    assert daemon.process.wait(PATIENCE_S) == exit_status
    daemon.kill()
    assert "Sanitizer" not in daemon.log


def test_a_stopping_daemon_takes_no_job_whose_result_nobody_could_fetch(start_daemon):
    daemon = start_daemon()
    daemon.send("POST", "/v1/jobs?async", None, {"Expect": "100-continue", "Content-Length": "1"})
    assert daemon.connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    daemon.send_signal(signal.SIGTERM)
    wait_for(lambda: not daemon.socket_path.exists(), "the daemon to stop listening")
    daemon.connection.send(b"1")
    assert failure(daemon.receive()) == (503, "disconnected", None)
    assert daemon.process.wait(PATIENCE_S) == 0

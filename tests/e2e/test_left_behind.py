"""What Larder lets go of when a client, an origin, a parent or the disk stops answering."""

import concurrent.futures
import contextlib
import ctypes
import pathlib
import re
import resource
import signal
import subprocess
import time

import pytest

from harness import Origin, Reply, cases, echo, eventually, fresh, hang_up, noise, stale

PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH = 0x4206, 0x4207, 17


def tunnel(larder, origin):
    """A tunnel whose far end sends everything back."""
    client = larder.ask(origin.authority, "CONNECT")
    assert client.response().status == 200
    client.send(client.encode(origin.serve(echo).removeprefix(origin.url(""))) + b"ping")
    assert client.read(4) == b"ping"
    return client


@contextlib.contextmanager
def paused(larder):
    larder.signal(signal.SIGSTOP)
    try:
        eventually(lambda: all(") T " in path.read_text()
                               for path in larder.proc.glob("task/*/stat")), "every thread to stop")
        yield
    finally:
        larder.signal(signal.SIGCONT)


@pytest.mark.threaded
@cases("head", before_the_head=b"", after_it=fresh(noise(200_000)).head)
def test_a_fetch_ends_soon_after_its_last_client(larder, origin, head):
    url = origin.serve([head, echo])
    first = larder.ask(url)
    origin.saw(1)
    second = larder.ask(url)
    larder.settle(requests=2)
    first.reset()
    second.reset()
    eventually(lambda: origin.connections[0].ended, "the origin's connection to close")
    larder.settle(fills=0, background_fetches=1)
    assert larder.explain(url)["not_stored"]["reason"] == "abandoned"


def test_one_silent_origin_cannot_take_all_the_fills(start, origin, dns):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 17_000:
        pytest.skip("it needs 17,000 descriptors")
    larder = start(dns_timeout="5m", unattended_fill_timeout="5m", threads=1)
    dns.withheld.add("silent.test")
    for number in range(16_500):
        client = larder.ask(f"http://silent.test/{number}")
        if number % 500 == 499:
            larder.settle(requests=number + 1)
        client.reset()
    assert larder.stats()["fills"] == 8192
    url = origin.serve(fresh())
    assert [larder.get(url).outcome for _ in range(2)] == ["uri-miss", "hit"]


def test_what_clients_have_left_behind_makes_way_when_descriptors_run_out(start, origin):
    larder = start(threads=1, unattended_fill_timeout="5m")
    resource.prlimit(larder.process.pid, resource.RLIMIT_NOFILE, (300, 300))
    with Origin() as silent:
        for number in range(400):
            with larder.ask(silent.serve(echo)):
                silent.saw(number + 1)
    assert larder.get(origin.serve(fresh())).text == "hello"


def test_a_silent_origin_is_sent_one_revalidation_at_a_time(start, origin, gate):
    larder = start(collapse_timeout="100ms")
    url = origin.serve(stale(cache_control="max-age=100, stale-while-revalidate=999"), gate)
    for _ in range(2):
        larder.get(url)
    gate.reached()
    time.sleep(0.2)  # until that fetch is overdue
    assert larder.get(url).outcome == "hit"
    larder.settle(fills=1)


def test_nobody_waits_for_a_fetch_that_is_overdue(start, origin, gate):
    larder = start(collapse_timeout="1s")
    url = origin.serve(gate, hang_up, fresh(b"retry"))
    larder.ask(url)
    gate.reached()
    assert larder.get(url).status == 502
    retry = larder.ask(url)
    larder.settle(requests=3)
    assert larder.stats()["waiting"] == 0
    assert retry.response().text == "retry" and len(origin.requests) == 3


@cases("method, body, fields", get=("GET", None, {"cache_control": "no-store"}),
       post=("POST", b"all", {}), part_of_a_post=("POST", b"so", {"content_length": 4}))
def test_a_reset_that_comes_with_the_request_is_noticed(start, origin, dns, method, body, fields):
    larder = start(dns_timeout="5m")
    dns.withheld.add("origin.test")
    client = larder.connect()
    client.get("/healthz")
    with paused(larder):
        client.ask(origin.url(host="origin.test"), method, body, **fields).reset()
    assert sorted(line.result for line in larder.log(2))[1] == "TCP_MISS_ABORTED/000"


def test_both_ends_of_a_tunnel_are_probed(start, origin):
    larder = start(connect_ports=origin.port)
    client = tunnel(larder, origin)
    for port in origin.port, client.socket.getsockname()[1]:
        eventually(lambda: re.search(r"timer:\(keepalive,\d+sec", subprocess.check_output(
            ["ss", "-tno", f"dport = :{port}"], text=True)), f"a keepalive timer towards {port}")


@cases("directives", stored="max-age=99", relayed="no-store")
def test_a_pause_is_not_taken_for_a_timeout(start, origin, gate, directives):
    larder = start(transfer_timeout="2s", threads=1)
    reply, sent = Reply(cache_control=directives), []
    urls = [origin.serve([reply.interrupted(gate, 2), sent.append]) for _ in range(100)]
    responses = [client.head() for client in [larder.ask(url) for url in urls]]
    with paused(larder):
        gate.open()
        eventually(lambda: len(sent) == len(urls))
        time.sleep(2.2)  # the pause itself is what is tested
    assert {response.body for response in responses} == {b"hello"}


@cases("kind", tunnel="tunnel", websocket="websocket", relayed="no-store", stored="max-age=99")
def test_what_goes_on_for_long_holds_no_configuration(start, origin, tmp_path, kind):
    (hosts := tmp_path / "hosts").write_text("".join(f"host-{n}.test\n" for n in range(100_000)))
    text = f"deny-hosts = @{hosts}\n"
    larder = start(text, connect_ports=origin.port, environment={
        "ASAN_OPTIONS": "quarantine_size_mb=0:allocator_release_to_os_interval_ms=0"})
    offer = {"connection": "Upgrade", "upgrade": "websocket"} if kind == "websocket" else {}
    head = Reply(status=101, **offer).head if offer else Reply(cache_control=kind).head
    size, before = hosts.stat().st_size / (1 << 20), larder.heap()
    for _ in range(12):
        if kind == "tunnel":
            tunnel(larder, origin)
        else:
            larder.ask(origin.serve([head, echo]), **offer).head()
        assert larder.reload(text).status == 200
    eventually(lambda: larder.heap() - before < 8 * size, "the old lists to be freed")


def test_term_closes_idle_tunnels_and_waits_for_busy_ones(start, origin):
    larder = start(connect_ports=origin.port, drain_timeout="5m")
    idle, busy = tunnel(larder, origin), tunnel(larder, origin)
    larder.signal(signal.SIGTERM)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        closing = pool.submit(idle.is_closed)
        while not closing.done():
            busy.send(b"more")
            assert busy.read(4) == b"more"
    assert closing.result()
    busy.send(b"last")
    assert busy.read(4) == b"last"
    larder.wait()


@cases("target, method", plain=("http://far.test/", "GET"), tunnel=("far.test:443", "CONNECT"))
@cases("fault", silence=echo, hang_up=hang_up)
def test_the_next_parent_takes_over(start, target, method, fault):
    with Origin() as first, Origin() as second:
        larder = start(parent=[first.authority, second.authority], connect_timeout="1s")
        first.serve(fault, path=target)
        second.serve(Reply(b""), path=target)
        assert [larder.get(target, method).status for _ in range(2)] == [200, 200]
        larder.said(f"warning: a parent proxy has failed.*{first.authority}")
        assert (len(first.requests), len(second.requests)) == (1, 2)


def test_but_a_post_is_not_sent_twice(start):
    with Origin() as first, Origin() as second:
        larder = start(parent=[first.authority, second.authority])
        first.serve(hang_up, path="http://far.test/")
        second.serve(Reply(), path="http://far.test/")
        statuses = [larder.get("http://far.test/", "POST", b"pay").status for _ in range(2)]
        assert statuses == [502, 200]
        assert (len(first.requests), len(second.requests)) == (1, 1)


@cases("slow", plain=("http://slow.test/", "GET"), tunnel=("slow.test:443", "CONNECT"))
@cases("quick", plain=("http://quick.test/", "GET"), tunnel=("quick.test:443", "CONNECT"))
def test_nor_is_a_slow_origin_held_against_a_parent_that_answers_others(start, gate, slow, quick):
    with Origin() as first, Origin() as second:
        larder = start(parent=[first.authority, second.authority], connect_timeout="3s")
        first.serve([gate, Reply(b"")], path=slow[0])
        first.serve(Reply(b""), path=quick[0])
        waiting, until = larder.ask(*slow), time.monotonic() + 3.2
        while time.monotonic() < until:  # the time itself is what is tested
            assert larder.get(*quick).status == 200
            time.sleep(0.1)
        gate.open()
        assert waiting.response().status == 200 and not second.connections


def test_a_stale_copy_is_served_when_no_more_names_can_be_looked_up(start, origin, dns):
    larder = start(threads=1, dns_timeout="5m")
    url = origin.serve(stale(), host="origin.test")
    larder.get(url)
    larder.settle(objects=1)
    larder.restart()
    dns.withheld.update(names := [f"name-{number}.test" for number in range(1100)])
    for name in names:
        larder.ask(f"http://{name}/")
    larder.settle(requests=len(names))
    assert larder.get("http://one-more.test/").status == 503
    response = larder.get(url)
    assert (response.text, response.cache["detail"]) == ("hello", "unreachable")


@contextlib.contextmanager
def writer_stopped(larder):
    libc = ctypes.CDLL(None)
    thread, = [int(path.parent.name) for path in larder.proc.glob("task/*/comm")
               if path.read_text() == "store-writer\n"]
    if libc.ptrace(PTRACE_SEIZE, thread, None, None):
        pytest.skip("stopping one thread needs ptrace")
    try:
        libc.ptrace(PTRACE_INTERRUPT, thread, None, None)
        eventually(lambda: ") t " in pathlib.Path(f"/proc/{thread}/stat").read_text())
        yield
    finally:
        libc.ptrace(PTRACE_DETACH, thread, None, None)


def test_a_backlog_of_removals_slows_its_causes_and_spares_the_cache(larder, origin):
    kept, changed = origin.serve(fresh()), origin.serve(fresh(), path="/" + "x" * 16_000)
    larder.get(kept)
    larder.get(changed)
    larder.settle(objects=2, fills=0)
    client = larder.connect()
    with writer_stopped(larder):
        for _ in range(2200):
            began = time.monotonic()
            assert client.get(changed, "POST").status == 200
            if len(origin.requests) > 2000 and time.monotonic() - began >= 1.9:
                break
        else:
            pytest.fail("no request was held back")
        assert larder.get(kept).outcome == "hit"
    larder.settle(objects=1)
    assert [larder.get(url).outcome for url in (kept, changed)] == ["hit", "uri-miss"]

"""Too many connections, fills and lookups, slow clients, and running out of descriptors."""

import contextlib
import resource
import select
import time

import pytest

from harness import Gate, Reply, cases, eventually, fresh, noise

FILLS = 16_384


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < FILLS + 1000:
        pytest.skip(f"the hard limit of descriptors is only {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def leave_descriptors(larder, count):
    taken = larder.descriptors()
    limit = [number for number in range(len(taken) + count + 1) if number not in taken][count]
    resource.prlimit(larder.process.pid, resource.RLIMIT_NOFILE, (limit, 1024))


@pytest.mark.threaded
def test_a_full_proxy_port_refuses_and_the_admin_port_answers(start, origin, gate):
    larder = start(max_connections=2)
    busy = [larder.ask(origin.serve([gate, Reply()]), connection="close") for _ in range(2)]
    gate.reached(2)
    refusal = larder.get("/healthz")
    assert refusal.status == 503 and "max-connections" in refusal.text
    assert "larder_refused_connections_total 1\n" in larder.admin("/metrics").text
    gate.open()
    assert [client.response().status for client in busy] == [200, 200]
    larder.settle(connections=0)
    assert larder.get("/healthz").status == 200


def test_an_idle_connection_makes_way(start):
    larder = start(max_connections=1, threads=1)
    idle = larder.connect()
    idle.get("/healthz")
    assert larder.get("/healthz").status == 200
    assert idle.is_closed()
    larder.settle(shed_connections=1, refused_connections=0)


@pytest.mark.threaded
def test_one_address_cannot_take_every_connection(start):
    larder = start(max_client_connections=2)
    held = [larder.connect() for _ in range(2)]
    assert [client.get("/healthz").status for client in held] == [200, 200]
    refusal = larder.get("/healthz")
    assert refusal.status == 429 and "max-client-connections" in refusal.text
    assert larder.connect(source="127.0.0.2").get("/healthz").status == 200
    held[0].close()
    larder.settle(connections=2, refused_client_connections=1)
    assert larder.get("/healthz").status == 200


def test_the_admin_port_is_bounded(start):
    larder = start(threads=1)
    held = [larder.connect(larder.admin_addresses[0]) for _ in range(512)]
    assert larder.admin("/healthz").status == 503
    assert larder.get("/healthz").status == 200
    assert held[-1].get("/api/stats").json["refused_admin_connections"] == 1


def test_a_slow_head_is_refused(start):
    larder = start(head_timeout="500ms")
    client = larder.connect()
    client.send(b"GET / HT")
    assert client.response().status == 408
    larder.settle(slow_heads=1, slow_bodies=0)


@cases("expect", plainly=None, without_waiting_for_leave="100-continue")
def test_a_body_that_trickles_is_refused_though_it_never_falls_silent(start, origin, expect):
    larder = start(transfer_timeout="1s", min_upload_rate="1K")
    client = larder.ask(origin.serve(Reply()), "POST", bytes(100_000), content_length=100_500,
                        expect=expect)
    while not select.select([client.socket], [], [], 0.05)[0]:
        client.send(b"x")
    response = client.response()
    assert response.status == 408 and "min-upload-rate" in response.text
    larder.settle(slow_bodies=1)


def test_a_slow_link_and_a_long_poll_are_left_alone(start, origin, gate):
    larder = start(transfer_timeout="1s", min_upload_rate="1K")
    poll = larder.ask(origin.serve([gate, Reply()]), "POST", b"x")
    upload = larder.ask(origin.serve(Reply()), "POST", b"", content_length=30 * 500)
    for _ in range(30):
        assert not select.select([upload.socket], [], [], 0.05)[0]
        upload.send(bytes(500))
    gate.open()
    assert upload.response().status == poll.response().status == 200


@cases("sent, fields", does_not_read=(32 << 20, {}),
       gives_no_leave=(0, {"expect": "100-continue"}))
def test_an_origin_that_stops_an_upload_takes_the_blame(start, origin, gate, sent, fields):
    larder = start(transfer_timeout="500ms")
    client = larder.ask(origin.serve(gate, early=True), "PUT", content_length=64 << 20, **fields)
    with contextlib.suppress(ConnectionError):
        client.send(bytes(sent))
    assert client.response().status == 504
    larder.settle(errors=1, slow_bodies=0)


def test_the_wait_for_leave_to_upload_is_not_held_against_the_client(start, origin):
    """Each side takes most of the time that is allowed, so together they take more."""
    def dawdle(_=None):
        time.sleep(1.2)

    larder = start(transfer_timeout="2s")
    url = origin.serve([dawdle, Reply(status=100), lambda request: Reply(request.body)], early=True)
    client = larder.ask(url, "PUT", content_length=2, expect="100-continue")
    assert client.response().status == 100
    dawdle()
    client.send(b"a")
    eventually(lambda: origin.connections[0].received.endswith(b"\na"), "the first byte")
    client.send(b"b")
    assert client.response().body == b"ab"


def test_a_client_that_stops_reading_is_dropped(start, origin):
    larder = start(transfer_timeout="500ms")
    larder.connect(window=4096).ask(origin.serve(Reply(bytes(16 << 20))))
    larder.settle(slow_readers=1, connections=0)


def test_a_deep_pipeline_is_answered_in_full(larder, origin):
    url = origin.serve(fresh(body := noise(100)))
    client = larder.connect()
    client.send(client.encode(url) * 1000)
    assert all(client.response().body == body for _ in range(1000))
    assert larder.stats()["pipelined"] > 0


def test_past_the_number_of_fills_a_response_passes_through(many_descriptors, start, origin, dns):
    larder = start(threads=1, dns_timeout="5m", access_log=None)
    dns.withheld.add("origin.test")
    for number in range(FILLS + 50):  # each to another origin, since one may not have them all
        larder.connect(source=f"127.0.1.{number % 250 + 1}").ask(
            f"http://origin.test:{2000 + number}/")
    larder.settle(fills=FILLS, refused_fills=50)
    url = origin.serve(fresh())
    response = larder.get(url)
    assert response.body == b"hello" and response.cache["detail"] == "busy"
    larder.settle(refused_fills=51, fills=FILLS, objects=0)


def test_past_the_memory_of_fills_only_small_bodies_are_stored(many_descriptors, start, origin,
                                                               gate):
    larder = start()
    stalled = fresh(bytes(64 << 10)).interrupted(gate, (64 << 10) - 1)
    for _ in range(1024):
        larder.ask(origin.serve(stalled))
    eventually(lambda: larder.stats()["fill_bytes"] >= 64 << 20, "the fills to take 64 MiB")
    url = origin.serve(fresh(large := noise(100_000)))
    response = larder.get(url)
    assert response.body == large and response.cache["detail"] == "busy"
    assert "stored" in larder.get(origin.serve(fresh())).cache
    larder.settle(refused_fills=1)
    gate.open()
    larder.settle(fills=0, fill_bytes=0)
    assert "stored" in larder.get(url).cache


@pytest.mark.threaded
@pytest.mark.parametrize("chunked, arrived", [(False, 1000), (False, 200_001), (True, 200_001)])
def test_when_memory_is_tight_a_paused_fill_keeps_none(start, origin, gate, chunked, arrived):
    larder, content, pause = start(), noise(3_000_000), Gate()
    stalled = fresh(bytes(64 << 10)).interrupted(gate, 1)
    for _ in range(64):
        larder.ask(origin.serve(stalled))
    larder.settle(fill_bytes=4 << 20)
    url = origin.serve(fresh(content, chunked=chunked).interrupted(pause, arrived))
    responses = []
    for _ in "first", "latecomer":
        responses.append(larder.ask(url).head())
        assert responses[-1].first(arrived) == content[:arrived]
        larder.settle(fill_bytes=4 << 20)
    pause.open()
    assert all(response.body == content for response in responses)
    larder.settle(objects=1)
    assert larder.get(url).body == content and len(origin.requests) == 65


def test_past_the_number_of_lookups_a_new_name_is_refused(start, origin, dns):
    larder = start(threads=1, dns_timeout="5m")
    dns.withheld.update(names := [f"host{number}.test" for number in range(512)])
    waiting = [larder.ask(f"http://{name}/") for name in names]
    larder.settle(fills=len(names), refused_lookups=0)
    url = origin.serve(Reply(), host="origin.test")
    refusal = larder.get(url)
    assert refusal.status == 503 and "too many DNS lookups" in refusal.text
    assert larder.get(origin.serve(Reply())).status == 200
    larder.settle(refused_lookups=1)
    dns.release()
    assert waiting[0].response().error == "dns_error"
    eventually(lambda: larder.get(url).status == 200, "room for a lookup")


def test_idle_connections_are_shed_when_descriptors_run_out(start, origin):
    larder = start(threads=1)
    leave_descriptors(larder, 20)
    clients = []
    for _ in range(60):
        clients.append(larder.connect())
        assert clients[-1].get("/healthz").status == 200
    assert clients[0].is_closed() and larder.stats()["shed_connections"] >= 40
    leave_descriptors(larder, 0)
    assert clients[-1].get(origin.serve(Reply())).status == 200


def test_the_admin_port_answers_when_no_descriptor_can_be_freed(start, origin, gate):
    larder = start(threads=1)
    busy = larder.ask(origin.serve([gate, Reply()]))
    gate.reached()
    leave_descriptors(larder, 0)
    waiting = larder.ask("/healthz")
    larder.said("new connections must wait")
    eventually(lambda: larder.stats()["requests"], "the admin port to answer")
    gate.open()
    assert busy.response().status == waiting.response().status == 200

"""Too many connections, slow clients, and running out of descriptors."""

import os
import resource
import select

import pytest

from harness import Reply, eventually, fresh, noise


def descriptors(larder):
    return {int(name) for name in os.listdir(f"/proc/{larder.process.pid}/fd")}


def leave_descriptors(larder, count):
    taken = descriptors(larder)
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


def test_a_body_that_trickles_is_refused_though_it_never_falls_silent(start, origin):
    larder = start(transfer_timeout="1s", min_upload_rate="1K")
    client = larder.ask(origin.serve(Reply()), "POST", bytes(100_000), content_length=100_500)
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


def test_idle_connections_are_shed_when_descriptors_run_out(start, origin):
    larder = start(threads=1)
    leave_descriptors(larder, 20)
    clients = []
    for _ in range(60):
        clients.append(larder.connect())
        assert clients[-1].get("/healthz").status == 200
    assert clients[0].is_closed()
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

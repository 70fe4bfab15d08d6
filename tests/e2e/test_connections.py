"""Keep-alive and pipelining with clients, and the pool of connections to origins."""

import signal

import pytest

from harness import Origin, Reply, cases, eventually, fresh, hang_up, noise, reset


@pytest.fixture
def larder(start):
    """Each reactor has its own pool."""
    return start(threads=1)


def test_one_connection_on_each_side_carries_many_requests(larder, origin):
    client = larder.connect()
    for number in range(10):
        body = noise(number * 20_000, number)
        reply = Reply(body, chunked=number % 2, cache_control="max-age=60" if number % 3 else None)
        assert client.get(origin.serve(reply)).body == body
    assert len(origin.connections) == 1


def test_connection_close_ends_only_the_clients_side(larder, origin):
    url = origin.serve(Reply())
    for _ in range(2):
        client = larder.ask(url, connection="close")
        assert client.response()["Connection"] == "close"
        assert client.is_closed()
    assert len(origin.connections) == 1


@cases("reply", close=Reply(connection="close"),
       http_1_0=b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello",
       excess_bytes=Reply().head + b"hello" + fresh(b"forged").head + b"forged")
def test_an_origin_connection_in_doubt_is_not_reused(larder, origin, reply):
    client = larder.connect()
    assert client.get(origin.serve(reply)).body == b"hello"
    assert client.get(origin.serve(Reply(b"next"))).body == b"next"
    assert len(origin.connections) == 2


def test_a_response_that_nobody_asked_for_is_never_delivered(larder, origin, gate):
    larder.get(origin.serve([Reply(), gate, fresh(b"forged")]))
    gate.open()
    eventually(lambda: origin.connections[0].ended, "the connection to be dropped")
    assert larder.get(origin.serve(Reply(b"next"))).body == b"next"


def test_origins_on_one_host_do_not_share_connections(larder, origin):
    with Origin() as other:
        urls = origin.serve(Reply(b"first")), other.serve(Reply(b"second"))
        assert [larder.get(url).body for url in urls * 2] == [b"first", b"second"] * 2
        assert len(origin.connections) == len(other.connections) == 1


def test_pipelined_hits_and_misses_are_answered_in_order(larder, origin, gate):
    bodies = [noise(30_000 * number + 1, number) for number in range(10)]
    urls = [origin.serve([gate, fresh(bodies[0])])]
    urls += [origin.serve(fresh(body)) for body in bodies[1:]]
    for url in urls[1::2]:
        larder.get(url)
    client = larder.connect()
    client.send(b"".join(map(client.encode, urls)))
    gate.reached()
    gate.open()
    responses = [client.response() for _ in urls]
    assert [response.body for response in responses] == bodies
    assert [response.outcome for response in responses] == ["uri-miss", "hit"] * 5


def test_a_deep_pipeline_of_hits_is_answered_in_full(larder, origin):
    url = origin.serve(fresh(noise(10_000)))
    client = larder.connect(window=4096)
    client.send(client.encode(url) * 500)
    assert {client.response().body for _ in range(500)} == {noise(10_000)}
    assert len(origin.requests) == 1


def test_a_request_may_be_pipelined_behind_an_upload(larder, origin):
    url = origin.serve(lambda request: Reply(request.method.encode() + request.body))
    client = larder.connect()
    client.send(client.encode(url, "PUT", b"1")
                + client.encode(url, "POST", b"1\r\n2\r\n0\r\n\r\n", transfer_encoding="chunked")
                + client.encode(url))
    assert [client.response().body for _ in range(3)] == [b"PUT1", b"POST2", b"GET"]


def test_nothing_after_connection_close_is_served(larder, origin):
    client = larder.connect()
    client.send(client.encode(origin.serve(Reply()), connection="close")
                + client.encode(origin.url("/late")))
    assert client.response().body == b"hello"
    assert client.is_closed() and len(origin.requests) == 1


def test_a_client_that_half_closes_still_gets_its_answer(larder, origin, gate):
    client = larder.ask(origin.serve([gate, Reply()]))
    client.half_close()
    gate.reached()
    gate.open()
    assert client.response().body == b"hello"
    assert client.is_closed()


@cases("ending", closed=hang_up, reset=reset)
def test_a_get_is_retried_when_a_pooled_connection_dies_under_it(larder, origin, ending):
    url = origin.serve(Reply(), ending, Reply(b"again"))
    assert [larder.get(url).body for _ in range(2)] == [b"hello", b"again"]
    assert len(origin.connections) == 2


def test_the_retry_is_made_once_and_on_a_new_connection(larder, origin, gate):
    held = [larder.ask(origin.serve([gate, Reply()]), "POST") for _ in range(3)]
    gate.reached(3)
    gate.open()
    for client in held:
        client.response()
    assert larder.get(origin.serve(hang_up)).status == 502
    assert (len(origin.requests), len(origin.connections)) == (5, 4)


@cases("method, body, answer",
       post=("POST", b"order", hang_up),
       empty_post=("POST", b"", hang_up),
       unknown_method=("ORDER", None, hang_up),
       response_had_begun=("GET", None, [b"HTTP/1.1 2", hang_up]))
def test_other_requests_are_never_sent_twice(larder, origin, method, body, answer):
    url = origin.serve(Reply(), answer, Reply())
    larder.get(url)
    assert larder.get(url, method, body).status == 502
    assert len(origin.requests) == 2


def test_a_failure_on_a_new_connection_is_not_retried(larder, origin):
    assert larder.get(origin.serve(hang_up, Reply())).status == 502
    assert len(origin.requests) == 1


def test_a_pooled_connection_that_the_origin_closed_costs_no_post(larder, origin, gate):
    url = origin.serve([Reply(), gate, lambda request: request.stream.half_close()], Reply())
    larder.get(url)
    gate.open()
    eventually(lambda: origin.connections[0].ended, "the close to be noticed")
    assert larder.get(url, "POST", b"order").status == 200


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate"])
def test_an_authenticated_connection_belongs_to_its_client(larder, origin, scheme):
    url = origin.serve(Reply(status=401, www_authenticate=f"{scheme} challenge"),
                       Reply(cache_control="public, max-age=60"))
    owner = larder.connect()
    assert owner.get(url, authorization=f"{scheme} hello").status == 401
    larder.get(origin.serve(Reply()))
    owner.get(url, authorization=f"{scheme} proof")
    secret = origin.serve(fresh(b"secret"), fresh(b"for all"))
    assert owner.get(secret).cache["detail"] == "connection-auth"
    owner.close()
    assert larder.get(secret).body == b"for all"
    on_first = [request.stream is origin.connections[0] for request in origin.requests]
    assert on_first == [True, False, True, True, False]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_reset_that_comes_with_the_response_is_not_forgotten(start, origin, gate, method):
    larder = start(threads=1)
    client = larder.ask(origin.serve([gate, Reply(), reset]))
    gate.reached()
    larder.signal(signal.SIGSTOP)  # so that it meets both at once
    gate.open()
    eventually(lambda: origin.connections[0].ended)
    larder.signal(signal.SIGCONT)
    assert client.response().status == 200
    assert larder.get(origin.serve(Reply()), method).status == 200


def test_an_origins_parting_408_is_no_answer(start, origin):
    larder = start(threads=1)
    url = origin.serve(Reply(), [Reply(b"bye", 408, connection="close"), hang_up], Reply(),
                       Reply(b"meant", 408))
    assert [larder.get(url).status for _ in range(2)] == [200, 200]
    assert larder.get(url).body == b"meant"


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "DELETE"])
def test_a_body_that_the_origin_may_have_ignored_ends_the_connection(start, origin, method):
    larder = start(threads=1)
    url = origin.serve(Reply())
    larder.get(url, method, b"GET /hidden HTTP/1.1\r\n\r\n")
    larder.get(url)
    assert len(origin.connections) == 2


@pytest.mark.parametrize("pieces", [[b"\r", b"\n"], [b"\r\n", b"\r", b"\n"], [b"\r\n"] * 4])
def test_blank_lines_in_pieces_time_out_like_anything_else(start, pieces):
    larder = start(threads=1, head_timeout="1s", idle_timeout="1s")
    client = larder.connect()
    for piece in pieces:
        client.send(piece)
        larder.stats()  # the one reactor has been round its loop
    client.read_to_end()
    client.close()
    larder.settle(connections=0)

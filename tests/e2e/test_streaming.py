"""Bodies move as they come, in both directions at once, and no faster than they are taken."""

import contextlib
import queue
import threading

import pytest

from harness import PATIENCE, Reply, Truncated, cases, chunk, fresh, hang_up, noise, reset

MIB = 1 << 20
FLOOD = 256 * MIB
BUFFERED = 64 * MIB  # more than the kernel holds for two connections


def flood(stream):
    """Sends until nothing has been taken for half a second, and returns how much was."""
    sent, block = 0, bytes(MIB)
    stream.socket.settimeout(0.5)
    try:
        while sent < FLOOD:
            sent += stream.socket.send(block)
    except TimeoutError:
        pass
    return sent


@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
@pytest.mark.parametrize("size", [0, 1, 5 * MIB + 1])
def test_bodies_arrive_intact_both_ways(larder, origin, chunked, size):
    url = origin.serve(lambda request: Reply(request.body, chunked=chunked))
    content = noise(size)
    chunks = b"".join(chunk(content[at:at + 70_001]) for at in range(0, size, 70_001)) + chunk(b"")
    client = larder.connect()
    for _ in range(2):
        if chunked:
            client.ask(url, "PUT", chunks, transfer_encoding="chunked")
        else:
            client.ask(url, "PUT", content)
        assert client.response().body == content


@pytest.mark.parametrize("directives", [None, "max-age=60"])
def test_each_event_of_an_endless_stream_is_passed_on_at_once(larder, origin, directives):
    events = queue.SimpleQueue()
    head = Reply(chunked=True, content_type="text/event-stream", cache_control=directives).head
    response = larder.ask(origin.serve([head, map(chunk, iter(events.get, None))])).head()
    assert "stored" not in response.cache
    for number in range(3):
        events.put(event := b"data: %d\n\n" % number)
        assert response.first(len(event) * (number + 1)).endswith(event)
    events.put(None)


def test_upload_and_response_advance_independently(larder, origin):
    def mirror(request):
        return [Reply(chunked=True).head, map(chunk, request.pieces), chunk(b"")]

    client = larder.ask(origin.serve(mirror, early=True), "POST", chunk(b"one"),
                        transfer_encoding="chunked")
    response = client.head()
    assert response.first(3) == b"one"
    client.send(chunk(b"two") + chunk(b""))
    assert response.body == b"onetwo"


def test_a_client_that_does_not_read_slows_the_origin(larder, origin):
    sent = queue.SimpleQueue()
    url = origin.serve([Reply(content_length=FLOOD, cache_control="no-store").head,
                        lambda request: sent.put(flood(request.stream)), hang_up])
    larder.ask(url)
    assert 0 < sent.get(timeout=PATIENCE) < BUFFERED


def test_an_origin_that_does_not_read_slows_the_client(larder, origin, gate):
    client = larder.ask(origin.serve([gate, hang_up], early=True), "PUT", content_length=FLOOD)
    gate.reached()
    assert 0 < flood(client) < BUFFERED


def test_interim_responses_are_relayed_and_not_stored(larder, origin, gate):
    url = origin.serve([Reply(status=102), Reply(status=103, link="</a.css>"), gate, fresh()])
    client = larder.ask(url)
    assert client.head().status == 102
    assert client.head()["Link"] == "</a.css>"
    gate.open()
    assert client.response().body == b"hello"
    hit = larder.get(url)
    assert (hit.status, hit.outcome, hit["Link"]) == (200, "hit", None)


def test_the_origin_decides_whether_to_continue(larder, origin):
    url = origin.serve([Reply(status=100), lambda request: Reply(request.body)], early=True)
    client = larder.ask(url, "PUT", content_length=4, expect="100-continue")
    assert client.head().status == 100
    assert origin.requests[0]["Expect"] == "100-continue"
    client.send(b"body")
    assert client.response().body == b"body"


def test_a_refusal_to_continue_reaches_the_client(larder, origin):
    url = origin.serve([Reply(b"who?", 401, connection="close"), hang_up], early=True)
    response = larder.ask(url, "PUT", content_length=MIB, expect="100-continue").response()
    assert (response.status, response.body) == (401, b"who?")


@cases("ending", origin_stays=None, origin_hangs_up=hang_up)
def test_an_early_answer_reaches_a_client_that_is_still_sending(larder, origin, ending):
    url = origin.serve([Reply(b"who?", 401), ending], early=True)
    client = larder.ask(url, "PUT", content_length=FLOOD, expect="100-continue")
    client.send(bytes(100_000))
    response = client.response()
    assert (response.status, response.body) == (401, b"who?")


def test_the_rest_of_an_upload_that_was_answered_early_is_not_a_request(larder, origin):
    client = larder.connect()
    hidden = client.encode(origin.url("/hidden"))
    client.ask(origin.serve(Reply(status=413), early=True), "PUT", content_length=len(hidden))
    assert client.response().status == 413
    with contextlib.suppress(OSError):  # it may have hung up already
        client.send(hidden)
        client.half_close()
    assert client.is_closed()
    assert len(origin.requests) == 1


def test_a_connection_with_an_unfinished_upload_is_not_reused(start, origin):
    larder = start(threads=1)
    early = larder.ask(origin.serve(Reply(status=413), early=True), "PUT", content_length=10)
    assert early.response().status == 413
    assert larder.get(origin.serve(Reply())).body == b"hello"
    assert len(origin.connections) == 2


def test_an_abandoned_upload_never_looks_complete(larder, origin):
    outcome = queue.SimpleQueue()

    def read_body(request):
        try:
            outcome.put(request.body)
        except Truncated:
            outcome.put("cut short")

    client = larder.ask(origin.serve(read_body, early=True), "PUT", chunk(b"half"),
                        transfer_encoding="chunked")
    origin.saw(1)
    client.close()
    assert outcome.get(timeout=PATIENCE) == "cut short"


@cases("ending", closed=hang_up, reset=reset)
@cases("chunked", length=False, chunked=True)
@pytest.mark.parametrize("directives", ["max-age=60", "no-store"])
def test_a_body_that_is_cut_short_looks_so_and_is_not_stored(larder, origin, gate, ending, chunked,
                                                             directives):
    reply = Reply(noise(200_000), chunked=chunked, cache_control=directives)
    url = origin.serve(reply.interrupted([gate, ending], 150_000), reply)
    response = larder.ask(url).head()
    gate.open()
    with pytest.raises(Truncated):
        response.finish()
    again = larder.get(url)
    assert (again.outcome, again.body) == ("uri-miss", reply.body)


@cases("ending", no_last_chunk=hang_up, bad_chunk_size=b"zz\r\n")
@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_missing_last_chunk_shows_even_without_chunks(larder, origin, gate, ending, version):
    url = origin.serve([fresh(chunked=True).head, chunk(b"hello"), gate, ending], fresh())
    response = larder.ask(url, version=version).head()
    assert response.first(5) == b"hello"
    gate.open()
    with pytest.raises(Truncated):
        response.finish()
    assert larder.get(url).outcome == "uri-miss"


def test_a_reset_does_not_end_a_body_that_a_close_would(larder, origin, gate):
    head = fresh(content_length=None).head
    url = origin.serve([head, b"hel", gate, reset], [head, b"hello", hang_up])
    response = larder.ask(url).head()
    gate.open()
    with pytest.raises(Truncated):
        response.finish()
    assert larder.get(url).body == b"hello"


def test_a_padded_chunk_size_is_understood(larder, origin):
    url = origin.serve([fresh(chunked=True).head, b"5  \r\nhello\r\n0\r\n\r\n"])
    assert larder.get(url).body == b"hello"


def test_a_client_that_leaves_ends_a_transfer_that_is_only_its_own(larder, origin):
    ended = threading.Event()

    def endless(request):
        try:
            while True:
                request.stream.send(chunk(bytes(1000)))
        finally:
            ended.set()

    client = larder.ask(origin.serve([Reply(chunked=True, cache_control="no-store").head, endless]))
    assert client.head().first(1) == b"\0"
    client.close()
    assert ended.wait(PATIENCE)

"""Each failure says what failed: in its status, in Proxy-Status and in a sentence."""

import itertools
import re
import select

import pytest

from harness import (Authority, Origin, Reply, Truncated, black_hole, cases, chunk, eventually,
                     fresh, hang_up, reset)

SHORT = "1s"


def assert_error(response, status, error, words):
    assert (response.status, response.error) == (status, error)
    assert response["Proxy-Status"].startswith("larder;")
    assert re.search(words, response.text, re.IGNORECASE), response.text


def test_a_name_that_does_not_exist(larder, origin):
    assert_error(larder.get(origin.url(host="nowhere.test")), 502, "dns_error", "nowhere.test")


def test_an_alias_that_leads_to_no_address(larder, origin, dns):
    dns.names["alias.test"] = ["nowhere.test"]
    assert_error(larder.get(origin.url(host="alias.test")), 502, "dns_error", "DNS")


def test_a_refused_connection(start, origin):
    larder = start(connect_ports=origin.port)
    origin.go_down()
    assert_error(larder.get(origin.url()), 502, "connection_refused", "refused")
    assert_error(larder.get(origin.authority, "CONNECT"), 502, "connection_refused", "refused")


@cases("answer, error, words",
       closes=(hang_up, "connection_terminated", "without answering"),
       resets=(reset, "connection_terminated", "without answering"),
       half_a_head=([b"HTTP/1.1 200 OK\r\nX-", hang_up], "http_response_incomplete", "broke off"))
def test_an_origin_that_hangs_up(larder, origin, answer, error, words):
    assert_error(larder.get(origin.serve(answer)), 502, error, words)


def test_the_origins_own_error_is_relayed_as_it_is(larder, origin):
    response = larder.get(origin.serve(Reply(b"later", 503, retry_after=5)))
    assert (response.status, response.body, response["Retry-After"]) == (503, b"later", "5")
    assert response.error is None


@cases("accept, content_type, shown",
       page=("text/html", "text/html", "&#60;img src=x onerror=alert(1)&#62;&#38;amp;"),
       plain=("*/*", "text/plain", "<img src=x onerror=alert(1)>&amp;"))
def test_an_error_keeps_a_strangers_markup_as_text(larder, tmp_path, accept, content_type, shown):
    """The origin chooses the name of its certificate's issuer, and the error quotes that name."""
    issuer = Authority(tmp_path, "<img src=x onerror=alert(1)>&amp;")
    with Origin(tls=issuer.server()) as origin:
        response = larder.get(origin.url(host="origin.test"), accept=accept)
    assert_error(response, 502, "tls_certificate_error", re.escape(f"/CN={shown} is missing"))
    assert response["Content-Type"] == f"{content_type}; charset=utf-8"


def test_an_error_for_head_has_no_body(larder, origin):
    client = larder.ask(origin.url(host="nowhere.test"), "HEAD", connection="close")
    assert client.response().status == 502
    assert client.is_closed()


def test_an_error_is_not_remembered(larder, origin):
    url = origin.serve(hang_up, fresh())
    assert [larder.get(url).status for _ in range(2)] == [502, 200]


def test_a_head_that_never_ends(start):
    client = start(head_timeout=SHORT).connect()
    client.send(b"GET http://nowhere.test/ HTTP/1.1\r\n")
    assert client.response().status == 408
    assert client.is_closed()


def test_a_trickle_does_not_extend_the_time_for_a_head(start):
    client = start(head_timeout=SHORT).connect()
    client.send(b"GET http://nowhere.test/ HTTP/1.1\r\nX-Slow: ")

    def answered():
        client.send(b"a")
        return select.select([client.socket], [], [], 0)[0]

    eventually(answered)
    assert client.response().status == 408


def test_an_idle_client_is_dropped(start, origin):
    larder = start(idle_timeout=SHORT, head_timeout=SHORT)
    silent, finished = larder.connect(), larder.ask(origin.serve(Reply()))
    finished.response()
    assert finished.is_closed()
    assert silent.read_to_end() == b""


def test_a_name_server_that_does_not_answer(start, origin, dns):
    dns.withheld.add("origin.test")
    response = start(dns_timeout=SHORT).get(origin.url(host="origin.test"))
    assert_error(response, 504, "dns_timeout", "time")


def test_an_address_that_drops_packets(start):
    with black_hole() as port:
        response = start(connect_timeout=SHORT).get(f"http://127.0.0.1:{port}/")
    assert_error(response, 504, "connection_timeout", "time")


def test_an_origin_that_does_not_answer(start, origin, gate):
    response = start(response_timeout=SHORT).get(origin.serve(gate))
    assert_error(response, 504, "http_response_timeout", "time")
    assert len(origin.requests) == 1


@pytest.mark.parametrize("directives", ["max-age=60", "no-store"])
def test_a_body_that_stalls(start, origin, gate, directives):
    larder, reply = start(transfer_timeout=SHORT), Reply(cache_control=directives, chunked=True)
    url = origin.serve(reply.interrupted(gate, 2), reply)
    with pytest.raises(Truncated):
        larder.get(url)
    assert larder.get(url).outcome == "uri-miss"


def test_an_upload_that_stalls(start, origin):
    larder = start(transfer_timeout=SHORT)
    client = larder.ask(origin.serve(Reply()), "PUT", b"ha", content_length=4)
    origin.saw(1)
    eventually(lambda: origin.connections[0].ended)
    assert client.response().status == 408


def test_a_client_that_stops_reading(start, origin):
    head = Reply(chunked=True, cache_control="no-store").head
    url = origin.serve([head, itertools.repeat(chunk(bytes(65_536)))])
    client = start(transfer_timeout=SHORT).ask(url)
    origin.saw(1)
    eventually(lambda: origin.connections[0].ended)
    with pytest.raises(Truncated):
        client.response()


def test_a_silent_tunnel(start, origin):
    client = start(tunnel_timeout=SHORT, connect_ports=origin.port).ask(origin.authority, "CONNECT")
    assert client.head().status == 200
    assert client.is_closed()
    eventually(lambda: origin.connections[0].ended)


def test_an_idle_origin_connection(start, origin):
    start(origin_idle_timeout=SHORT).get(origin.serve(Reply()))
    eventually(lambda: origin.connections[0].ended)

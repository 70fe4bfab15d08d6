"""What the origin sees of a request, and the client of a response."""

import pytest

from harness import Origin, Reply, cases, chunk, fresh, hang_up, noise


@pytest.mark.parametrize(
    "method", ["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "VERSION-CONTROL", "QUERY"])
def test_any_method_is_forwarded_with_its_body(larder, origin, method):
    url = origin.serve(Reply(b"answer", 201, x_answer="a"), path="/thing")
    response = larder.get(url, method, b"question", x_question="q")
    seen, = origin.requests
    assert seen.line == f"{method} /thing HTTP/1.1"
    assert (seen["X-Question"], seen.body) == ("q", b"question")
    assert (response.status, response["X-Answer"], response.body) == (201, "a", b"answer")


def test_the_target_is_forwarded_byte_for_byte(larder, origin):
    targets = ["/@scope%2fname", "/a//b/../c", "/?q=a|b{c}[d]", "/100%", "/%zz%2B+", "//twice",
               "/empty?", "/caf\xc3\xa9?\xe2\x82\xac", "/a;b=c\\^`\"<>"]
    for target in targets:
        larder.get(origin.url(target))
    assert [request.target for request in origin.requests] == targets


def test_an_empty_path_becomes_a_slash_or_for_options_a_star(larder, origin):
    larder.get(origin.url(""))
    larder.get(origin.url("?q"))
    larder.get(origin.url(""), "OPTIONS")
    assert [request.target for request in origin.requests] == ["/", "/?q", "*"]


def test_the_url_decides_host(larder, origin):
    larder.get(origin.serve(Reply()), host="other.test")
    assert origin.requests[0].lines("Host") == [origin.authority]


def test_hop_by_hop_fields_stop_here(larder, origin):
    url = origin.serve(Reply(connection="x-link", x_link="1", keep_alive="timeout=5", x_end="1",
                             proxy_authenticate="Basic", upgrade="h2"))
    response = larder.get(url, connection="X-Link, TE", x_link="1", x_end="1", te="gzip",
                          keep_alive="300", proxy_connection="keep-alive",
                          proxy_authorization="Basic dTpw")
    for message in origin.requests[0], response:
        assert "X-End" in message
        for name in ("X-Link", "TE", "Keep-Alive", "Upgrade", "Proxy-Connection",
                     "Proxy-Authorization", "Proxy-Authenticate"):
            assert name not in message


def test_connection_cannot_take_away_the_framing_or_host(larder, origin):
    url = origin.serve(Reply())
    assert larder.get(url, "POST", b"body", connection="Content-Length, Host").status == 200
    assert (origin.requests[0].body, origin.requests[0]["Host"]) == (b"body", origin.authority)


def test_repeated_empty_and_non_ascii_fields_survive(larder, origin):
    fields = {"x_list": ["b", "a", "b"], "x_empty": "", "x_bytes": "caf\xc3\xa9 \xff"}
    response = larder.get(origin.serve(Reply(set_cookie=["a=1", "b=2"], **fields)), **fields)
    assert response.lines("Set-Cookie") == ["a=1", "b=2"]
    for message in origin.requests[0], response:
        assert [message[name] for name in ("X-List", "X-Empty", "X-Bytes")] == [
            "b, a, b", "", fields["x_bytes"]]


def test_via_grows_in_both_directions_and_date_is_supplied(larder, origin):
    response = larder.get(origin.serve(Reply(via="1.1 far")), via="1.0 near")
    assert origin.requests[0]["Via"] == "1.0 near, 1.1 larder"
    assert response["Via"] == "1.1 far, 1.1 larder"
    assert response["Date"].endswith(" GMT")


def test_a_request_that_has_been_here_before_is_a_loop(larder, origin):
    url = origin.serve(Reply())
    response = larder.get(url, via="1.1 first, 1.1 larder (a comment), 1.1 last")
    assert (response.status, response.error) == (508, "proxy_loop_detected")
    assert not origin.requests
    assert larder.get(url, via="1.1 larder-2, 1.1 other (larder)").status == 200


@pytest.mark.parametrize("method", ["OPTIONS", "TRACE"])
def test_max_forwards_counts_down_and_stops_at_zero(larder, origin, method):
    url = origin.serve(Reply())
    last_hop = larder.get(url, method, max_forwards=0, cookie="a=secret", authorization="secret")
    assert last_hop.status == 200 and b"secret" not in last_hop.body
    larder.get(url, method, max_forwards=3)
    larder.get(url, "GET", max_forwards=0)
    assert [request["Max-Forwards"] for request in origin.requests] == ["2", "0"]


def test_the_clients_address_is_passed_on_only_when_asked_for(start, origin):
    url = origin.serve(Reply())
    for larder in start(), start(forwarded_for="yes"):
        larder.connect(source="127.0.0.7").get(url)
    assert "127.0.0.7" not in str(origin.requests[0].fields)
    assert origin.requests[1]["X-Forwarded-For"] == "127.0.0.7"


def test_an_offer_of_h2c_is_dropped_and_the_response_is_cached(larder, origin):
    url = origin.serve(fresh())
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2_settings": "AAMA"}
    assert [larder.get(url, **offer).outcome for _ in range(2)] == ["uri-miss", "hit"]
    assert "Upgrade" not in origin.requests[0] and "HTTP2-Settings" not in origin.requests[0]


@cases("raw",
       no_reason=b"HTTP/1.1 200\r\nContent-Length: 5\r\n\r\nhello",
       empty_reason=b"HTTP/1.1 200 \r\nContent-Length: 5\r\n\r\nhello",
       bare_line_feeds=b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
       length_twice=b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
       length_as_a_list=b"HTTP/1.1 200 OK\r\nContent-Length: 5, 5\r\n\r\nhello",
       folded=b"HTTP/1.1 200 OK\r\nX-Long: a\r\n b\r\nContent-Length: 5\r\n\r\nhello",
       space_before_colon=b"HTTP/1.1 200 OK\r\nX-Odd : a\r\nContent-Length: 5\r\n\r\nhello",
       chunk_extension=b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n"
                       b"05;a=b\r\nhello\r\n0\r\n\r\n",
       until_close=[b"HTTP/1.0 200 OK\r\n\r\nhello", hang_up])
def test_a_sloppy_response_is_delivered_in_clean_form(larder, origin, raw):
    client = larder.connect()
    response = client.get(origin.serve(raw))
    assert (response.line[:12], response.body) == ("HTTP/1.1 200", b"hello")
    assert client.get(origin.serve(Reply(b"next"))).body == b"next"


@cases("method, status", head=("HEAD", 200), no_content=("GET", 204), not_modified=("GET", 304))
def test_a_response_without_a_body_may_still_declare_a_length(larder, origin, method, status):
    client = larder.connect()
    response = client.get(origin.serve(Reply(status=status, content_length=5)), method)
    assert (response.status, origin.requests[0].method) == (status, method)
    assert method != "HEAD" or response["Content-Length"] == "5"
    assert client.get(origin.serve(Reply(b"next"))).body == b"next"


def test_trailers_are_dropped_and_never_become_fields(larder, origin):
    body = chunk(b"hello") + b"0\r\nX-Late: 1\r\n\r\n"
    url = origin.serve([Reply(chunked=True, trailer="X-Late").head, body])
    response = larder.get(url, "POST", body, transfer_encoding="chunked", trailer="X-Late")
    for message in origin.requests[0], response:
        assert (message.body, message.trailers, message["X-Late"]) == (b"hello", [], None)


def test_an_http_1_0_client_gets_no_chunks_no_interim_response_and_a_close(larder, origin):
    url = origin.serve([Reply(status=103), Reply(noise(100_000), chunked=True)])
    client = larder.ask(url, version="1.0", host=None, connection="keep-alive")
    response = client.response()
    assert (response.status, response.body) == (200, noise(100_000))
    assert "Transfer-Encoding" not in response and client.is_closed()
    assert origin.requests[0]["Host"] == origin.authority
    assert origin.requests[0]["Via"] == "1.0 larder"


def test_messages_may_arrive_a_byte_at_a_time(larder, origin):
    def bytewise(data):
        return [bytes([byte]) for byte in data]

    url = origin.serve(bytewise(Reply(chunked=True).head + chunk(b"hello") + chunk(b"")))
    client = larder.connect()
    request = client.encode(url, "PUT", chunk(b"body") + chunk(b""), transfer_encoding="chunked")
    for byte in bytewise(b"\r\n" + request):
        client.send(byte)
    assert (client.response().body, origin.requests[0].body) == (b"hello", b"body")


def test_ipv6_on_both_sides(start):
    larder = start(listen=["127.0.0.1:0", "[::1]:0"])
    with Origin("::1") as origin:
        url = origin.serve(fresh())
        outcomes = [larder.connect(address).get(url).outcome for address in larder.addresses]
        assert outcomes == ["uri-miss", "hit"]
        assert origin.requests[0]["Host"] == f"[::1]:{origin.port}"


@pytest.mark.parametrize("earlier, seen", [(None, "127.0.0.1"),
                                           (["10.0.0.1", "a, b"], "10.0.0.1, a, b, 127.0.0.1")])
def test_the_clients_address_is_passed_on_when_a_setting_asks(start, origin, earlier, seen):
    start(forwarded_for="yes").get(origin.serve(Reply()), x_forwarded_for=earlier)
    assert origin.saw(1).lines("X-Forwarded-For") == [seen]


def test_an_origin_cannot_ask_for_the_proxys_login(larder, origin):
    response = larder.get(origin.serve(Reply(status=407, proxy_authenticate='Basic realm="x"')))
    assert response.status == 502 and "Proxy-Authenticate" not in response


def test_interim_responses_without_end_are_a_bad_response(larder, origin):
    url = origin.serve([b"HTTP/1.1 102 Processing\r\n\r\n" * 1001, Reply()])
    assert larder.get(url, version="1.0").status == 502


@pytest.mark.parametrize("size", [60_000, 20_000_000], ids=["map", "file"])
def test_a_client_that_stops_reading_hits_is_dropped(start, origin, size):
    larder = start(transfer_timeout="1s")
    url = origin.serve(Reply(b"x" * size, cache_control="max-age=3600"))
    larder.get(url)
    larder.settle(objects=1, connections=0)
    client = larder.connect(window=4096)
    client.send(client.encode(url) * (20_000_000 // size))
    larder.settle(slow_readers=1, connections=0)

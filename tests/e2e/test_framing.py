"""Messages that two parsers could read differently, and the limits on size."""

import pytest

from harness import Reply, Truncated, cases, chunk, eventually, fresh, hang_up

CHUNKED = b"Transfer-Encoding: chunked\r\n"

AMBIGUOUS_FIELDS = {
    "two_lengths": b"Content-Length: 5\r\nContent-Length: 50\r\n",
    "list_of_lengths": b"Content-Length: 5, 50\r\n",
    "signed_length": b"Content-Length: +5\r\n",
    "negative_length": b"Content-Length: -5\r\n",
    "hexadecimal_length": b"Content-Length: 0x5\r\n",
    "spaced_length": b"Content-Length: 5 0\r\n",
    "empty_length": b"Content-Length: \r\n",
    "overflowing_length": b"Content-Length: 18446744073709551621\r\n",
    "chunked_twice": CHUNKED + CHUNKED,
    "chunked_then_identity": b"Transfer-Encoding: chunked, identity\r\n",
    "gzip_then_chunked": b"Transfer-Encoding: gzip, chunked\r\n",
    "unknown_coding": b"Transfer-Encoding: xchunked\r\n",
    "empty_coding": b"Transfer-Encoding: \r\nContent-Length: 5\r\n",
    "vertical_tab": b"Transfer-Encoding:\x0bchunked\r\n",
    "bare_carriage_return": b"X-A: b\rContent-Length: 5\r\n",
    "nul_in_value": b"X-A: b\0\r\nContent-Length: 5\r\n",
    "space_in_name": b"Content Length: 5\r\n",
    "no_name": b": x\r\nContent-Length: 5\r\n",
    "no_colon": b"Content-Length 5\r\n",
}
TOLERATED_IN_RESPONSES = {
    "length_then_chunked": b"Content-Length: 5\r\n" + CHUNKED,
    "chunked_then_length": CHUNKED + b"Content-Length: 5\r\n",
    "identity": b"Transfer-Encoding: identity\r\n",
    "control_in_value": b"X-A: b\x01\r\n",
    "carriage_return_in_value": b"X-A: b\rc\r\n",
    "equal_lengths": b"Content-Length: 5\r\nContent-Length: 5\r\n",
    "list_of_equal_lengths": b"Content-Length: 5, 5\r\n",
    "space_before_colon": b"Transfer-Encoding : chunked\r\n",
    "folded_value": b"Transfer-Encoding:\r\n chunked\r\n",
    "folded_name": b"X-A: b\r\n Content-Length: 5\r\n",
    "bare_line_feed": b"X-A: b\nContent-Length: 5\r\n",
    "bare_line_feed_ends_head": b"X-A: b\r\n\n",
}
BROKEN_CHUNKS = {
    "line_feed_after_size": b"1\nx\r\n0\r\n\r\n",
    "line_feed_in_extension": b"1;a\nx\r\n0\r\n\r\n",
    "line_feed_after_data": b"1\r\nx\n0\r\n\r\n",
    "junk_after_data": b"1\r\nxAB0\r\n\r\n",
    "carriage_return_in_size": b"1\rxx\r\n0\r\n\r\n",
    "prefixed_size": b"0x1\r\nx\r\n0\r\n\r\n",
    "signed_size": b"-1\r\nx\r\n0\r\n\r\n",
    "indented_size": b" 1\r\nx\r\n0\r\n\r\n",
    "overflowing_size": b"10000000000000001\r\nx\r\n0\r\n\r\n",
    "request_in_trailers": b"0\r\n",
    "endless_extension": b"1;" + b"a" * 100_000 + b"\r\nx\r\n0\r\n\r\n",
    "endless_trailers": b"0\r\n" + b"X-A: b\r\n" * 12_000 + b"\r\n",
}
CHUNKS_TOLERATED_IN_RESPONSES = {
    "padded_size": b"1 \r\nx\r\n0\r\n\r\n",
    "spaced_extension": b"1 ; a = b\r\nx\r\n0\r\n\r\n",
    "line_feed_ends_trailers": b"0\r\nX-A: b\r\n\n",
    "folded_trailer": b"0\r\nX-A: b\r\n c\r\n\r\n",
    "trailer_without_a_colon": b"0\r\njust words\r\n\r\n",
}


def assert_refused(larder, origin, request, status=400):
    """Sends `request`, in which URL stands for the origin's, with another request behind it."""
    url = origin.serve(Reply(), path="/outer")
    client = larder.connect()
    client.send(request.replace(b"URL", url.encode()) + client.encode(origin.url("/hidden")))
    response = client.response()
    assert (response.status, response["Connection"]) == (status, "close")
    assert response.error and client.is_closed()


@cases("fields", **AMBIGUOUS_FIELDS, **TOLERATED_IN_RESPONSES)
def test_an_ambiguous_request_head_reaches_no_origin(larder, origin, fields):
    head = b"POST URL HTTP/1.1\r\nHost: a\r\n" + fields + b"\r\n"
    assert_refused(larder, origin, head + chunk(b""))
    assert not origin.connections


@cases("head, status",
       no_host=(b"GET URL HTTP/1.1", 400),
       two_hosts=(b"GET URL HTTP/1.1\r\nHost: a\r\nHost: b", 400),
       indented_first_field=(b"GET URL HTTP/1.1\r\n Host: a", 400),
       line_feed_ends_line=(b"GET URL HTTP/1.1\nHost: a", 400),
       line_feed_before_line=(b"\nGET URL HTTP/1.1\r\nHost: a", 400),
       two_spaces=(b"GET  URL HTTP/1.1\r\nHost: a", 400),
       userinfo_in_host=(b"GET URL HTTP/1.1\r\nHost: me:pw@a", 400),
       space_in_target=(b"GET URL x HTTP/1.1\r\nHost: a", 400),
       tab_in_line=(b"GET\tURL HTTP/1.1\r\nHost: a", 400),
       control_in_target=(b"GET URL\r\x00 HTTP/1.1\r\nHost: a", 400),
       no_version=(b"GET URL", 400),
       other_protocol=(b"GET URL RTSP/1.0\r\nHost: a", 400),
       chunked_in_1_0=(b"POST URL HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0", 400),
       tls_handshake=(b"\x16\x03\x01\x02\x00\x01", 400),
       version_2=(b"GET URL HTTP/2.0\r\nHost: a", 505),
       long_url=(b"GET URL" + b"a" * 16_384 + b" HTTP/1.1\r\nHost: a", 414),
       url_longer_than_a_head=(b"GET URL" + b"a" * 70_000 + b" HTTP/1.1\r\nHost: a", 414),
       large_field=(b"GET URL HTTP/1.1\r\nHost: a\r\nX-A: " + b"a" * 65_536, 431),
       many_fields=(b"GET URL HTTP/1.1\r\nHost: a" + b"\r\nX-A: b" * 9000, 431))
def test_a_malformed_or_oversized_head_reaches_no_origin(larder, origin, head, status):
    assert_refused(larder, origin, head + b"\r\n\r\n", status)
    assert not origin.connections


@cases("body", **BROKEN_CHUNKS, **CHUNKS_TOLERATED_IN_RESPONSES)
def test_a_broken_chunked_upload_hides_no_request(larder, origin, body):
    assert_refused(larder, origin, b"POST URL HTTP/1.1\r\nHost: a\r\n" + CHUNKED + b"\r\n" + body)
    eventually(lambda: all(connection.ended for connection in origin.connections))
    for connection in origin.connections:
        assert b"/hidden" not in connection.received
        assert not connection.received.endswith(b"\r\n0\r\n\r\n")


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE"])
def test_a_body_that_looks_like_a_request_stays_a_body(larder, origin, method):
    url = origin.serve(fresh())
    client = larder.connect()
    hidden = client.encode(origin.url("/hidden"))
    client.get(url)
    client.get(url, method, hidden)
    assert client.get(origin.serve(Reply(b"next"))).body == b"next"
    assert [request.body for request in origin.requests] == [b"", hidden, b""]


def test_a_bad_url_is_refused(larder, origin):
    for authority in ("", "none.test:65536", "none.test:port", "[none.test", "none..test",
                      "user:password@", f"none.test\\@{origin.authority}"):
        assert larder.get(f"http://{authority}/", host="none.test").status == 400, authority
    assert not origin.connections


def test_userinfo_reaches_no_origin_log_or_key(larder, origin):
    url = origin.serve(Reply(cache_control="public, max-age=600"))
    with_userinfo = url.replace("://", "://me:secret@")
    assert larder.get(with_userinfo, host=origin.authority).body == b"hello"
    assert b"secret" not in origin.connections[0].received
    assert "Authorization" not in origin.requests[0]
    assert larder.get(url).outcome == "hit"
    assert [line.url for line in larder.log(2)] == [url, url]
    assert larder.explain(with_userinfo)["url"] == url
    assert larder.purge(url=with_userinfo) == 1
    assert "secret" not in larder.stderr


def test_an_error_names_the_field_and_quotes_no_value(larder, origin):
    client = larder.connect()
    client.send(b"GET / HTTP/1.1\r\nHost: a\r\nX-Api-Key: secret\x01\r\n\r\n")
    url = origin.serve(b"HTTP/1.1 200 OK\r\nSet-Cookie: a=\r\nsecret\r\n\r\n")
    for response, words in ((client.response(), "its field X-Api-Key has a control character"),
                            (larder.get(url), "the line after its field Set-Cookie has no colon")):
        assert words in response.text
        assert "secret" not in response.text + repr(response)


def test_a_control_byte_in_a_value_becomes_a_space_in_the_cache_too(larder, origin):
    url = origin.serve(fresh(x_a="b\x01c", etag='"one"'))
    for outcome in "uri-miss", "hit":
        response = larder.get(url)
        assert (response.outcome, response["X-A"]) == (outcome, "b c")
    assert larder.get(url, if_none_match='"one"').status == 304


def test_heads_just_under_the_limits_pass_and_are_cached(larder, origin):
    path = "/".ljust(16_384 - len(origin.url("")), "a")
    url = origin.serve(fresh(x_large="r" * 60_000), path=path)
    for outcome in "uri-miss", "hit":
        response = larder.get(url, x_large="q" * 45_000)
        assert (response.outcome, response["X-Large"]) == (outcome, "r" * 60_000)
    assert origin.requests[0]["X-Large"] == "q" * 45_000


@cases("head",
       **{name: b"HTTP/1.1 200 OK\r\n" + fields for name, fields in AMBIGUOUS_FIELDS.items()},
       chunked_in_1_0=b"HTTP/1.0 200 OK\r\n" + CHUNKED,
       short_status=b"HTTP/1.1 20 OK\r\n",
       nul_in_reason=b"HTTP/1.1 200 O\0K\r\n",
       not_http=b"SSH-2.0-OpenSSH\r\n",
       too_large=b"HTTP/1.1 200 OK\r\nX-A: " + b"a" * 65_536 + b"\r\n")
def test_an_ambiguous_response_head_is_a_502(larder, origin, head):
    url = origin.serve(head + b"Cache-Control: max-age=60\r\n\r\n" + chunk(b""), Reply(b"next"))
    response = larder.get(url)
    assert response.status == 502 and response.error.startswith("http_")
    eventually(lambda: origin.connections[0].ended, "the connection to be dropped")
    assert larder.get(url).body == b"next"


@cases("body", **BROKEN_CHUNKS)
def test_a_broken_chunked_response_is_cut_short(larder, origin, gate, body):
    url = origin.serve([fresh(chunked=True).head, gate, body, hang_up], Reply(b"next"))
    response = larder.ask(url).head()
    gate.open()
    with pytest.raises(Truncated):
        response.finish()
    assert larder.get(url).body == b"next"

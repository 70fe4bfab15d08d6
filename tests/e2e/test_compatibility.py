"""Odd messages, each put to Larder, to Squid and to Chromium. docs/compatibility.md gives the
reason wherever Larder refuses what both of the others accept."""

import io
import re

import pytest

from harness import (Client, Larder, NameServer, Origin, Reply, Request, Truncated, eventually,
                     hang_up, trusting)
from harness.browser import Browser
from harness.squid import squid

# A result is the status and the body that arrive, or one of these.
HELLO = "200 hello"
WORLD = "200 hello, world"  # read to the close, past the length that was meant
REFUSED = "refused"  # an error in place of the response, or a body that is visibly cut short
RAW = "raw"  # a 200 whose body is all that the origin sent, as in HTTP/0.9

OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"Content-Length: 5\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"5\r\nhello\r\n0\r\n\r\n"


def status(line):
    return line + b"\r\n" + LENGTH + b"\r\nhello"


def field(lines):
    return OK + lines + b"\r\n" + LENGTH + b"\r\nhello"


def length(value):
    return OK + b"Content-Length: " + value + b"\r\n\r\nhello, world"


def coding(value, body=CHUNKS):
    return OK + b"Transfer-Encoding: " + value + b"\r\n\r\n" + body


def chunks(body):
    return coding(b"chunked", body)


# Each with the results for Larder, Squid and Chromium.
RESPONSES = {
    "no_reason": (status(b"HTTP/1.1 200"), HELLO, HELLO, HELLO),
    "spaces_before_status": (status(b"HTTP/1.1   200  OK"), HELLO, REFUSED, HELLO),
    "tab_before_status": (status(b"HTTP/1.1\t200 OK"), HELLO, HELLO, HELLO),
    "tab_before_reason": (status(b"HTTP/1.1 200\tOK"), HELLO, HELLO, HELLO),
    "reason_joined_to_status": (status(b"HTTP/1.1 200OK"), REFUSED, REFUSED, HELLO),
    "control_in_reason": (status(b"HTTP/1.1 200 O\x01K"), REFUSED, REFUSED, HELLO),
    "nul_in_reason": (status(b"HTTP/1.1 200 O\0K"), REFUSED, REFUSED, REFUSED),
    "latin_1_reason": (status(b"HTTP/1.1 200 Tr\xe8s bien"), HELLO, HELLO, HELLO),
    "two_returns_end_status": (status(b"HTTP/1.1 200 OK\r"), REFUSED, REFUSED, HELLO),
    "status_999": (status(b"HTTP/1.1 999 Denied"), "999 hello", REFUSED, "999 hello"),
    "status_of_two_digits": (status(b"HTTP/1.1 20 OK"), REFUSED, REFUSED, "20 hello"),
    "status_of_four_digits": (status(b"HTTP/1.1 2000 OK"), REFUSED, REFUSED, "2000 hello"),
    "status_with_a_fraction": (status(b"HTTP/1.1 403.1 Forbidden"), REFUSED, REFUSED, "403 hello"),
    "no_status": (status(b"HTTP/1.1"), REFUSED, REFUSED, HELLO),
    "lower_case_protocol": (status(b"http/1.1 200 OK"), REFUSED, RAW, HELLO),
    "version_1_2": (status(b"HTTP/1.2 200 OK"), HELLO, HELLO, HELLO),
    "version_1_10": (status(b"HTTP/1.10 200 OK"), REFUSED, REFUSED, HELLO),
    "version_2_0": (status(b"HTTP/2.0 200 OK"), REFUSED, RAW, HELLO),
    "version_0_9": (b"hello", REFUSED, HELLO, REFUSED),
    "icy": (b"ICY 200 OK\r\nicy-name: radio\r\n\r\nhello", HELLO, HELLO, RAW),
    "blank_line_before_status": (status(b"\r\nHTTP/1.1 200 OK"), HELLO, RAW, HELLO),
    "space_before_protocol": (status(b" HTTP/1.1 200 OK"), REFUSED, RAW, HELLO),
    "junk_before_protocol": (status(b"junkHTTP/1.1 200 OK"), REFUSED, RAW, HELLO),
    "bare_line_feeds": (b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello", HELLO, HELLO, HELLO),
    "head_without_an_end": (OK + b"X-A: b\r\n", REFUSED, "200", "200"),

    "control_in_value": (field(b"X-A: b\x01c"), HELLO, HELLO, HELLO),
    "delete_in_value": (field(b"X-A: b\x7fc"), HELLO, HELLO, HELLO),
    "latin_1_in_value": (field(b"X-A: caf\xe9"), HELLO, HELLO, HELLO),
    "nul_in_value": (field(b"X-A: b\0c"), REFUSED, REFUSED, REFUSED),
    "return_in_value": (field(b"X-A: b\rc"), HELLO, HELLO, HELLO),
    "return_before_a_length": (field(b"X-A: b\rContent-Length: 2"), REFUSED, HELLO, REFUSED),
    "two_returns_end_field": (field(b"X-A: b\r"), HELLO, HELLO, HELLO),
    "line_of_a_return": (field(b"X-A: b\r\n\r"), REFUSED, REFUSED, HELLO),
    "space_in_name": (field(b"X A: b"), REFUSED, REFUSED, HELLO),
    "brackets_in_name": (field(b"X[A]: b"), REFUSED, REFUSED, HELLO),
    "latin_1_in_name": (field(b"Caf\xe9: b"), REFUSED, REFUSED, HELLO),
    "control_in_name": (field(b"X\x01A: b"), REFUSED, REFUSED, HELLO),
    "no_name": (field(b": b"), REFUSED, REFUSED, HELLO),
    "no_colon": (field(b"just words"), REFUSED, REFUSED, HELLO),
    "second_status_line": (field(b"HTTP/1.1 200 OK"), REFUSED, REFUSED, HELLO),
    "space_before_colon": (field(b"X-A : b"), HELLO, HELLO, HELLO),
    "folded_value": (field(b"X-A: b\r\n\tc"), HELLO, HELLO, HELLO),
    "indented_first_field": (field(b" X-A: b"), HELLO, HELLO, HELLO),
    "line_of_a_space": (field(b"X-A: b\r\n "), HELLO, HELLO, HELLO),

    "length_with_zeros": (length(b"005"), HELLO, HELLO, HELLO),
    "length_with_a_tab": (length(b"5\t"), HELLO, HELLO, HELLO),
    "length_with_a_vertical_tab": (length(b"5\v"), REFUSED, HELLO, WORLD),
    "length_repeated": (length(b"5\r\nContent-Length: 5"), HELLO, HELLO, HELLO),
    "length_repeated_with_zeros": (length(b"5\r\nContent-Length: 05"), REFUSED, HELLO, REFUSED),
    "length_listed_twice": (length(b"5, 5"), HELLO, HELLO, HELLO),
    "length_with_a_comma": (length(b"5,"), HELLO, HELLO, REFUSED),
    "length_folded": (length(b"\r\n 5"), HELLO, HELLO, HELLO),
    "length_with_space_before_colon": (OK + b"Content-Length : 5\r\n\r\nhello, world",
                                       HELLO, HELLO, HELLO),
    "length_indented": (OK + b" Content-Length: 5\r\n\r\nhello, world", WORLD, WORLD, WORLD),
    "length_without_a_colon": (OK + b"Content-Length 5\r\n\r\nhello, world",
                               REFUSED, REFUSED, WORLD),
    "lengths_that_differ": (length(b"5\r\nContent-Length: 12"), REFUSED, REFUSED, REFUSED),
    "length_with_a_plus": (length(b"+5"), REFUSED, REFUSED, WORLD),
    "length_below_zero": (length(b"-1"), REFUSED, REFUSED, WORLD),
    "length_with_a_unit": (length(b"5 bytes"), REFUSED, REFUSED, WORLD),
    "length_empty": (length(b""), REFUSED, REFUSED, WORLD),
    "length_overflowing": (length(b"18446744073709551621"), REFUSED, REFUSED, WORLD),
    "length_beyond_the_body": (length(b"50"), REFUSED, REFUSED, REFUSED),

    "chunked_in_capitals": (coding(b"CHUNKED"), HELLO, HELLO, HELLO),
    "chunked_then_length": (coding(b"chunked\r\nContent-Length: 2"), HELLO, HELLO, HELLO),
    "length_then_chunked": (OK + b"Content-Length: 99\r\n" + CHUNKED + b"\r\n" + CHUNKS,
                            HELLO, HELLO, HELLO),
    "chunked_with_bad_lengths": (coding(b"chunked\r\nContent-Length: x\r\n" + LENGTH[:-2]),
                                 HELLO, HELLO, HELLO),
    "chunked_on_two_lines": (coding(b"chunked\r\nTransfer-Encoding: chunked"),
                             REFUSED, REFUSED, HELLO),
    "chunked_listed_twice": (coding(b"chunked, chunked"), REFUSED, REFUSED, HELLO),
    "chunked_with_a_comma": (coding(b"chunked,"), REFUSED, REFUSED, HELLO),
    "identity": (coding(b"identity", b"hello"), HELLO, HELLO, HELLO),
    "identity_with_a_length": (field(b"Transfer-Encoding: identity"), HELLO, HELLO, HELLO),
    "identity_then_chunked": (coding(b"identity, chunked"), REFUSED, REFUSED, HELLO),
    "gzip_then_chunked": (coding(b"gzip, chunked"), REFUSED, REFUSED, HELLO),
    "coding_empty": (field(b"Transfer-Encoding:"), REFUSED, REFUSED, HELLO),
    "chunked_in_1_0": (b"HTTP/1.0 200 OK\r\n" + CHUNKED + b"\r\n" + CHUNKS,
                       REFUSED, HELLO, "200 5\r\nhello\r\n0"),

    "size_with_spaces": (chunks(b"5  \r\nhello\r\n0 \r\n\r\n"), HELLO, REFUSED, HELLO),
    "size_with_a_tab": (chunks(b"5\t\r\nhello\r\n0\r\n\r\n"), HELLO, REFUSED, REFUSED),
    "size_indented": (chunks(b" 5\r\nhello\r\n0\r\n\r\n"), REFUSED, REFUSED, REFUSED),
    "size_with_0x": (chunks(b"0x5\r\nhello\r\n0\r\n\r\n"), REFUSED, REFUSED, REFUSED),
    "size_with_many_zeros": (chunks(b"0" * 30 + CHUNKS), HELLO, HELLO, HELLO),
    "several_extensions": (chunks(b"5;a=b;c;d=\"e;\\\"f\"\r\nhello\r\n0;g;h\r\n\r\n"),
                           HELLO, HELLO, HELLO),
    "spaces_in_extensions": (chunks(b"5 ; a = b\r\nhello\r\n0\r\n\r\n"), HELLO, HELLO, HELLO),
    "empty_extension": (chunks(b"5;\r\nhello\r\n0\r\n\r\n"), HELLO, REFUSED, HELLO),
    "line_feed_after_size": (chunks(b"5\nhello\r\n0\r\n\r\n"), REFUSED, REFUSED, HELLO),
    "line_feed_after_data": (chunks(b"5\r\nhello\n0\r\n\r\n"), REFUSED, REFUSED, HELLO),
    "line_feed_ends_chunks": (chunks(b"5\r\nhello\r\n0\r\n\n"), HELLO, HELLO, HELLO),
    "blank_line_between_chunks": (chunks(b"5\r\nhello\r\n\r\n0\r\n\r\n"),
                                  REFUSED, REFUSED, REFUSED),
    "chunk_longer_than_its_size": (chunks(b"4\r\nhello\r\n0\r\n\r\n"), REFUSED, REFUSED, REFUSED),
    "no_last_chunk": (chunks(b"5\r\nhello\r\n"), REFUSED, REFUSED, REFUSED),
    "no_line_after_last_chunk": (chunks(b"5\r\nhello\r\n0\r\n"), REFUSED, REFUSED, REFUSED),
    "trailers": (chunks(CHUNKS[:-2] + b"X-A: b\r\nContent-Length: 9\r\n\r\n"), HELLO, HELLO, HELLO),
    "trailer_folded": (chunks(CHUNKS[:-2] + b"X-A: b\r\n c\r\n\r\n"), HELLO, HELLO, HELLO),
    "trailer_without_a_colon": (chunks(CHUNKS[:-2] + b"just words\r\n\r\n"), HELLO, HELLO, HELLO),
    "trailer_with_a_line_feed": (chunks(CHUNKS[:-2] + b"X-A: b\n\r\n"), HELLO, HELLO, HELLO),

    "body_on_204": (status(b"HTTP/1.1 204 No Content"), "204", "204 hello", "204"),
    "chunks_on_204": (b"HTTP/1.1 204 No Content\r\n" + CHUNKED + b"\r\n0\r\n\r\n",
                      "204", "204 0", "204"),
    "bad_length_on_204": (b"HTTP/1.1 204 No Content\r\nContent-Length: -1\r\n\r\n",
                          "204", "204", "204"),
    "body_on_304": (status(b"HTTP/1.1 304 Not Modified"), "304", "304 hello", "304"),
    "length_on_100": (status(b"HTTP/1.1 100 Continue\r\n" + LENGTH + b"\r\n" + OK[:-2]),
                      HELLO, HELLO, HELLO),
    "body_on_100": (status(b"HTTP/1.1 100 Continue") + status(OK[:-2]),
                    REFUSED, "200 hello" + status(OK[:-2]).decode(), REFUSED),
    "unknown_interim": (status(b"HTTP/1.1 199 Wait\r\n\r\n" + OK[:-2]), HELLO, HELLO, HELLO),
}

# A parent's answers to CONNECT. HELLO comes through the tunnel.
ANSWERS = {
    "length": (OK + LENGTH + b"\r\n", HELLO, HELLO, HELLO),
    "chunked": (OK + CHUNKED + b"\r\n", HELLO, HELLO, HELLO),
    "chunked_with_a_length": (OK + CHUNKED + LENGTH + b"\r\n", HELLO, HELLO, HELLO),
    "chunked_in_1_0": (b"HTTP/1.0 200 OK\r\n" + CHUNKED + b"\r\n", HELLO, HELLO, HELLO),
    "unknown_coding": (OK + b"Transfer-Encoding: gzip\r\n\r\n", HELLO, HELLO, HELLO),
    "length_below_zero": (OK + b"Content-Length: -1\r\n\r\n", HELLO, HELLO, HELLO),
    "lengths_that_differ": (OK + LENGTH + b"Content-Length: 0\r\n\r\n", HELLO, HELLO, REFUSED),
    "close": (OK + b"Connection: close\r\n\r\n", HELLO, HELLO, HELLO),
    "bare_line_feeds": (b"HTTP/1.0 200\nProxy-agent: old\n\n", HELLO, REFUSED, HELLO),
    "no_colon": (OK + b"just words\r\n\r\n", REFUSED, REFUSED, HELLO),
    "interim": (b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"\r\n", HELLO, REFUSED, REFUSED),
    "status_204": (b"HTTP/1.1 204 No Content\r\n\r\n", HELLO, REFUSED, REFUSED),
}

# With the results for Larder and Squid. TO stands for the origin's address and port.
CONNECTS = {
    "no_host": (b"CONNECT TO HTTP/1.1\r\n\r\n", HELLO, HELLO),
    "bare_line_feeds": (b"CONNECT TO HTTP/1.0\nUser-Agent: nc\n\n", HELLO, HELLO),
    "mixed_line_ends": (b"CONNECT TO HTTP/1.1\r\nHost: TO\n\r\n", HELLO, HELLO),
    "line_feed_first": (b"\nCONNECT TO HTTP/1.1\n\n", HELLO, HELLO),
    "another_host": (b"CONNECT TO HTTP/1.1\r\nHost: other.test\r\n\r\n", HELLO, HELLO),
    "two_hosts": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\nHost: other.test\r\n\r\n", HELLO, HELLO),
    "invalid_host": (b"CONNECT TO HTTP/1.1\r\nHost: TO:443\r\n\r\n", REFUSED, HELLO),
    "length_of_zero": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\nContent-Length: 0\r\n\r\n",
                       HELLO, HELLO),
    "length": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\n" + LENGTH + b"\r\n", REFUSED, HELLO),
    "chunked": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\n" + CHUNKED + b"\r\n", REFUSED, HELLO),
    "folded_value": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\nX-A: b\r\n c\r\n\r\n", HELLO, HELLO),
    "space_before_colon": (b"CONNECT TO HTTP/1.1\r\nHost : TO\r\n\r\n", HELLO, REFUSED),
    "no_colon": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\njust words\r\n\r\n", REFUSED, REFUSED),
    "control_in_value": (b"CONNECT TO HTTP/1.1\r\nHost: TO\r\nX-A: b\x01c\r\n\r\n", HELLO, HELLO),
    "two_spaces": (b"CONNECT  TO  HTTP/1.1\r\nHost: TO\r\n\r\n", HELLO, HELLO),
    "space_after_version": (b"CONNECT TO HTTP/1.1 \r\nHost: TO\r\n\r\n", HELLO, REFUSED),
    "lower_case_method": (b"connect TO HTTP/1.1\r\nHost: TO\r\n\r\n", REFUSED, HELLO),
    "no_version": (b"CONNECT TO\r\n\r\n", REFUSED, REFUSED),
    "userinfo": (b"CONNECT me:pw@TO HTTP/1.1\r\nHost: TO\r\n\r\n", REFUSED, REFUSED),
    "path": (b"CONNECT TO/ HTTP/1.1\r\nHost: TO\r\n\r\n", REFUSED, HELLO),
}

FETCH = """const [url, done] = arguments;
    fetch(url, {cache: "no-store"}).then(async (r) => done([r.status, await r.text()]))
                                   .catch(() => done(null));"""


@pytest.fixture(scope="module")
def origin():
    with Origin() as server:
        yield server


@pytest.fixture(scope="module")
def parent():
    with Origin() as server:
        yield server


@pytest.fixture(scope="module")
def larder(tmp_path_factory, origin, parent):
    with NameServer() as dns:
        proxy = Larder(tmp_path_factory.mktemp("larder"), dns.address, parent=parent.authority,
                       parent_bypass="127.0.0.1", connect_ports=f"443,{origin.port}")
        try:
            yield proxy.start()
        finally:
            proxy.close()


@pytest.fixture(scope="module")
def real_squid(tmp_path_factory, parent):
    with squid(tmp_path_factory.mktemp("squid"), "dns_nameservers 127.0.0.1",
               f"cache_peer 127.0.0.1 parent {parent.port} 0 no-query no-digest no-netdb-exchange",
               "acl far port 443", "never_direct allow far", "always_direct allow !far",
               "server_persistent_connections off") as address:
        yield address


@pytest.fixture(scope="module")
def browser(tmp_path_factory, origin, parent):
    with Browser(tmp_path_factory.mktemp("profile"), f"--proxy-server=https={parent.authority}",
                 "--proxy-bypass-list=<-loopback>", "--ignore-certificate-errors") as chromium:
        chromium.get(origin.serve(Reply(content_type="text/html", connection="close")))
        yield chromium


def result(code, body, sent=None):
    return RAW if body == sent and body != b"hello" else f"{code} {body.decode('latin-1')}".strip()


def through_larder(larder, url):
    """The harness reads only the cleanest form."""
    with larder.ask(url) as client:
        try:
            while (response := client.response()).status < 200:
                pass
        except Truncated:
            return REFUSED
    assert not any(re.search(r"[\0-\b\n-\x1f\x7f]", value) for _, value in response.fields)
    return REFUSED if response.error else result(response.status, response.body)


def through_squid(address, url, sent):
    """Squid passes some oddities on, so this reads loosely."""
    with Client(address) as client:
        data = client.ask(url, connection="close").read_to_end()
    data = re.sub(rb"(?s)\A(HTTP/1\.1 1\d\d .*?\r\n\r\n)+", b"", data)
    head, _, body = data.partition(b"\r\n\r\n")
    if not head or b"\r\nX-Squid-Error:" in head:
        return REFUSED
    promised = re.search(rb"\r\nContent-Length: (\d+)", head)
    code = int(head.split()[1])
    if promised and len(body) < int(promised[1]) and code not in (204, 304):
        return REFUSED
    if b"\r\nTransfer-Encoding: chunked" in head:
        if not body.endswith(b"0\r\n\r\n"):
            return REFUSED
        rest, body = io.BytesIO(body), b""
        while size := int(rest.readline(), 16):
            body += rest.read(size + 2)[:-2]
    return result(code, body, sent)


def in_chromium(browser, url, sent=None):
    fetched = browser.execute_async_script(FETCH, url)
    return result(fetched[0], fetched[1].encode(), sent) if fetched else REFUSED


def through_tunnel(proxy, connect, path="/", tls=None):
    with Client(proxy) as client:
        client.send(connect)
        if client.read_line().split()[1] != "200":
            return REFUSED
        while client.read_line():
            pass
        if tls:
            client.socket = tls.wrap_socket(client.socket, server_hostname="origin.test")
        response = client.get(path)
        return result(response.status, response.body)


@pytest.mark.parametrize("name", RESPONSES)
def test_a_response(name, origin, larder, real_squid, browser):
    sent, *expected = RESPONSES[name]
    url = origin.serve([sent, hang_up])
    assert [through_larder(larder, url), through_squid(real_squid, url, sent),
            in_chromium(browser, url, sent)] == expected


@pytest.mark.parametrize("name", ["chunked_then_length", "identity_with_a_length",
                                  "return_in_value", "indented_first_field", "bad_length_on_204"])
def test_the_connection_of_a_response_in_doubt_is_not_reused(name, origin, larder):
    sent, expected, *_ = RESPONSES[name]
    assert through_larder(larder, origin.serve(sent)) == expected
    eventually(lambda: origin.requests[-1].stream.ended, "Larder to close the connection")


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_to_connect(name, parent, larder, real_squid, browser, ca):
    def be_the_origin(request):
        stream = request.stream
        stream.socket = context.wrap_socket(stream.socket, server_side=True)
        Request(stream)
        return [Reply(access_control_allow_origin="*", connection="close"), hang_up]

    sent, *expected = ANSWERS[name]
    context, tls = ca.server(), trusting(ca.certificate.read_text())
    target = f"127.0.1.{list(ANSWERS).index(name) + 1}:443"
    parent.serve([sent, be_the_origin], path=target)
    connect = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode()
    assert [through_tunnel(larder.addresses[0], connect, tls=tls),
            through_tunnel(real_squid, connect, tls=tls),
            in_chromium(browser, f"https://{target}/")] == expected


@pytest.mark.parametrize("name", CONNECTS)
def test_a_connect(name, origin, larder, real_squid):
    sent, *expected = CONNECTS[name]
    origin.serve(Reply(), path="/tunnelled")
    assert [through_tunnel(proxy, sent.replace(b"TO", origin.authority.encode()), "/tunnelled")
            for proxy in (larder.addresses[0], real_squid)] == expected

"""Exchanges that end in another way than by their framing: upgrades, and closes inside TLS."""

import socket
import ssl

import pytest

from harness import Reply, cases, echo, fresh, hang_up, inside, noise, reset, trusting


def switch(protocol):
    return [Reply(status=101, upgrade=protocol, connection="Upgrade"), b"hello", echo]


@cases("method, body, offer, chosen", docker=("POST", b'{"Tty": true}', "tcp", "tcp"),
       tailscale=("POST", b"", "tailscale-control-protocol", "tailscale-control-protocol"),
       kubectl=("GET", None, "h2c, SPDY/3.1", "spdy/3.1"))
def test_any_protocol_is_relayed_where_connect_is_allowed(start, origin, method, body, offer,
                                                          chosen):
    larder = start(connect_ports=origin.port)
    client = larder.ask(origin.serve(switch(chosen)), method, body, connection="Upgrade",
                        upgrade=offer)
    response = client.response()
    assert (response.status, response["Upgrade"]) == (101, chosen)
    client.send(b" there")
    assert client.read(11) == b"hello there"
    request = origin.requests[0]
    assert (request["Upgrade"], request.body) == (offer.removeprefix("h2c, "), body or b"")


@cases("offer, may_connect", other_port=("tcp", False), h2c=("h2c", True), java=("TLS/1.2", True))
def test_other_offers_are_dropped_and_the_cache_answers(start, origin, offer, may_connect):
    larder = start(connect_ports=origin.port if may_connect else 443)
    url = origin.serve(fresh())
    assert [larder.get(url, connection="Upgrade", upgrade=offer).outcome
            for _ in range(2)] == ["uri-miss", "hit"]
    assert "Upgrade" not in origin.requests[0]


def test_a_switch_to_what_was_not_offered_is_refused(start, origin):
    larder = start(connect_ports=origin.port)
    assert larder.get(origin.serve(switch("h2c")), connection="Upgrade",
                      upgrade="tcp, h2c").status == 502


def close_notify(request):
    request.stream.socket.unwrap()


def bare_close(request):
    socket.socket.shutdown(request.stream.socket, socket.SHUT_WR)
    hang_up(request)


@cases("ending", confirmed=close_notify, bare=bare_close, reset=reset)
@cases("directives", storable="max-age=99", unstorable="no-store")
def test_an_intercepted_body_with_no_length_ends_as_the_origin_ended_it(start, ca, secure, gate,
                                                                        directives, ending):
    larder = start(intercept="origin.test", connect_ports=secure.port,
                   origin_ca_file=ca.certificate)
    body, head = noise(200_000), f"HTTP/1.1 200 OK\r\nCache-Control: {directives}\r\n\r\n"
    secure.serve([head.encode(), body, gate, ending], fresh(b"again"), path="/")
    context = trusting(larder.get("/ca.pem").text)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    client = inside(larder, secure.port, context=context)
    response = client.ask("/").head()
    assert "Transfer-Encoding" not in response and client.read(len(body)) == body
    gate.open()
    if ending is close_notify:
        assert client.read_to_end() == b""
    else:
        with pytest.raises(ssl.SSLError) as raised:
            client.read_to_end()
        assert ("UNEXPECTED_EOF_WHILE_READING" in str(raised.value)) == (ending is bare_close)
    is_stored = ending is close_notify and directives != "no-store"
    assert inside(larder, secure.port).get("/").body == (body if is_stored else b"again")

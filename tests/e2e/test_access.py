"""Who may ask, and for what. Every destination here is a server of the test's own."""

from harness import Origin, Reply, fresh


def assert_denied(response):
    assert (response.status, response.error) == (403, "http_request_denied")


def assert_prohibited(response):
    assert (response.status, response.error) == (403, "destination_ip_prohibited")


def test_only_allowed_clients_are_served_even_from_the_cache(start, origin):
    larder = start(allow_clients="127.0.0.1, 127.0.1.0/24", connect_ports=origin.port)
    url = origin.serve(fresh())
    for source in "127.0.0.1", "127.0.1.200":
        assert larder.connect(source=source).get(url).status == 200
    for request in [url], [url, "POST"], [origin.authority, "CONNECT"]:
        assert_denied(larder.connect(source="127.0.2.1").get(*request))
    assert len(origin.connections) == len(origin.requests) == 1


def test_by_default_connect_does_not_reach_a_high_port(larder, origin):
    assert_denied(larder.get(origin.authority, "CONNECT"))
    assert not origin.connections


def test_each_list_of_ports_governs_its_own_kind_of_request(start, origin):
    with Origin() as other:
        larder = start(http_ports=origin.port, connect_ports=f"{other.port}-{other.port}")
        assert_denied(larder.get(other.serve(Reply())))
        assert_denied(larder.get(origin.authority, "CONNECT"))
        assert not origin.connections and not other.connections
        assert larder.get(origin.serve(Reply())).status == 200
        assert larder.get(other.authority, "CONNECT").status == 200


def test_a_port_that_is_no_longer_allowed_gives_no_hits(larder, origin):
    url = origin.serve(fresh())
    larder.get(url)
    larder.restart(http_ports=80)
    assert_denied(larder.get(url))


def test_the_unspecified_address_is_not_a_way_to_this_machine(larder, origin, dns):
    dns.names["zero.test"] = ["0.0.0.0"]
    for host in "0.0.0.0", "0", "[::ffff:0.0.0.0]", "zero.test":
        assert_prohibited(larder.get(origin.url(host=host)))
    assert not origin.connections


def test_its_own_ports_are_never_a_destination(start):
    larder = start(connect_ports="1-65535", http_ports="1-65535")
    for _, port in larder.addresses + larder.admin_addresses:
        for host in "127.0.0.1", "origin.test", "127.1", "[::ffff:127.0.0.1]":
            assert_prohibited(larder.get(f"http://{host}:{port}/api/stats"))
            assert_prohibited(larder.get(f"{host}:{port}", "CONNECT"))


def test_a_direct_request_is_not_forwarded_by_its_host_field(larder, origin):
    origin.serve(Reply(), path="/page")
    assert larder.get("/page", host=origin.authority).status == 404
    assert larder.get("/api/stats").status == 404
    assert not origin.connections


def test_a_neighbour_reaches_loopback_by_no_route(neighbour, start, origin, gate):
    """Not by a new connection, a pooled one, a hit or a running fill."""
    larder = start(threads=1, connect_ports=origin.port)
    passed, stored, filling = (origin.serve(answer, host="origin.test")
                               for answer in (Reply(), fresh(), fresh().interrupted(gate, 2)))
    assert_prohibited(larder.connect(source=neighbour).get(passed))
    assert_prohibited(larder.connect(source=neighbour).get(origin.authority, "CONNECT"))
    larder.ask(filling).head()
    larder.get(stored)
    for url in passed, stored, filling:
        assert_prohibited(larder.connect(source=neighbour).get(url))
    assert len(origin.requests) == 2


def test_a_neighbour_may_fetch_but_not_purge(neighbour, larder):
    with Origin(neighbour) as origin:
        url = origin.serve(fresh())
        assert larder.connect(source=neighbour).get(url).status == 200
        assert larder.connect(source=neighbour).get(url, "PURGE").status == 403

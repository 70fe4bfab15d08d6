"""Finding origins by name, and choosing among their addresses."""

import pytest

from harness import Origin, Reply, black_hole, eventually


@pytest.fixture
def larder(start):
    """Each reactor has its own resolver."""
    return start(threads=1)


def test_answers_and_failures_are_remembered(larder, origin, dns):
    url = origin.serve(Reply(connection="close"), host="origin.test")
    for _ in range(3):
        assert larder.get(url).status == 200
        assert larder.get(origin.url(host="nowhere.test")).status == 502
    assert (dns.asked("origin.test"), dns.asked("nowhere.test")) == (1, 1)


def test_an_address_is_not_looked_up(larder, origin, dns):
    assert larder.get(origin.serve(Reply())).status == 200
    assert not dns.questions


def test_lookups_of_one_name_are_merged_and_hold_up_nobody_else(larder, origin, dns):
    dns.withheld.add("origin.test")
    clients = [larder.ask(origin.serve(Reply(), host="origin.test")) for _ in range(20)]
    assert larder.get(origin.serve(Reply())).status == 200
    dns.release()
    assert {client.response().status for client in clients} == {200}
    assert dns.asked("origin.test") < 5  # one, and any repeats on a slow machine


def test_an_answer_may_come_after_its_client_has_gone(larder, origin, dns):
    dns.withheld.add("origin.test")
    url = origin.serve(Reply(), host="origin.test")
    leavers = [larder.ask(url), larder.ask(url, "POST", b"body")]
    eventually(lambda: dns.asked("origin.test"))
    for client in leavers:
        client.reset()
    assert larder.get(origin.serve(Reply())).status == 200
    dns.release()
    assert larder.get(url).status == 200


def test_a_name_with_only_an_ipv6_address(larder, dns):
    dns.names["six.test"] = ["::1"]
    with Origin("::1") as origin:
        assert larder.get(origin.serve(Reply(), host="six.test")).status == 200


def test_ipv4_is_tried_while_ipv6_drops_packets(start, origin, dns):
    dns.names["both.test"] = ["::1", "127.0.0.1"]
    larder = start(connect_timeout="5m")
    with black_hole("::1", origin.port):
        assert larder.get(origin.serve(Reply(), host="both.test")).status == 200


def test_the_next_address_is_tried_when_one_refuses(larder, origin, dns):
    dns.names["many.test"] = ["127.0.0.2", "127.0.0.3", "127.0.0.1"]
    with Origin("127.0.0.2", port=origin.port) as second, \
            Origin("127.0.0.3", port=origin.port) as third:
        second.go_down()
        third.go_down()
        assert larder.get(origin.serve(Reply(), host="many.test")).status == 200

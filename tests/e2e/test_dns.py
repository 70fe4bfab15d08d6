"""Finding origins by name, and choosing among their addresses."""

import concurrent.futures
import ctypes
import os
import select
import socket
import subprocess

import pytest

from harness import NameServer, Origin, Reply, black_hole, eventually
from harness.dns import A, AAAA, TruncatingServer

CLONE_NEWNS, IN_OPEN = 0x20000, 0x20
KUBERNETES = "search own.svc.cluster.test svc.cluster.test cluster.test\noptions ndots:5\n"


@pytest.fixture
def larder(start):
    """Each reactor has its own resolver."""
    return start(threads=1)


@pytest.fixture
def origin():
    """On a port that is free at every address, so that other origins can have the same one."""
    with socket.socket(socket.AF_INET6) as probe:
        probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        probe.bind(("::", 0))
        port = probe.getsockname()[1]
    with Origin(port=port) as server:
        yield server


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


@pytest.fixture
def start_with(start, tmp_path):
    """Starts a Larder that sees tmp_path's resolv.conf and hosts in place of the system's."""
    def in_own_namespace(settings):
        if ctypes.CDLL(None).unshare(CLONE_NEWNS):
            pytest.skip("making a mount namespace needs root")
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        for name in "resolv.conf", "hosts":
            subprocess.run(["mount", "--bind", tmp_path / name, f"/etc/{name}"], check=True)
        return start(**{"threads": 1, **settings})

    def start_one(resolv_conf="search .\n", hosts="", **settings):
        (tmp_path / "resolv.conf").write_text(resolv_conf)
        (tmp_path / "hosts").write_text(hosts)
        with concurrent.futures.ThreadPoolExecutor(1) as thread:  # which alone is moved
            return thread.submit(in_own_namespace, settings).result()

    return start_one


@pytest.fixture
def reach(origin):
    """Which of 127.0.0.1, 127.0.0.2 and ::1 a host leads to, or else the error."""
    def reach_one(larder, host):
        response = larder.get(origin.url("/", host=host))
        return response.text if response.status == 200 else response.error

    with Origin("127.0.0.2", port=origin.port) as second, Origin("::1", port=origin.port) as six:
        for server, address in (origin, "127.0.0.1"), (second, "127.0.0.2"), (six, "::1"):
            server.serve(Reply(address.encode(), connection="close"), path="/")
        yield reach_one


def names_asked(dns):
    return list(dict.fromkeys(name for name, _ in dns.questions))


# The search list

@pytest.mark.parametrize("first, second", [("127.0.0.1", "::1"), ("::1", "127.0.0.1")])
def test_both_families_settle_on_one_search_name(start_with, dns, reach, first, second):
    dns.names.update({"repo.a.test": [first], "repo.b.test": [second]})
    assert reach(start_with("search a.test b.test\n"), "repo") == first
    assert names_asked(dns) == ["repo.a.test"]


def test_a_service_in_another_kubernetes_namespace(start_with, dns, reach):
    dns.names.update({"service.namespace.svc.cluster.test": ["127.0.0.1"],
                      "service.namespace": ["127.0.0.2"]})
    assert reach(start_with(KUBERNETES), "service.namespace") == "127.0.0.1"


@pytest.mark.parametrize("conf, host, names", [
    ("search a.test b.test", "x", "x.a.test x.b.test x"),
    ("search a.test b.test", "x.y", "x.y x.y.a.test x.y.b.test"),
    ("search a.test\noptions ndots:2", "x.y", "x.y.a.test x.y"),
    ("search a.test\noptions ndots:2", "x.y.z", "x.y.z x.y.z.a.test"),
    ("search a.test\noptions ndots:0", "x", "x x.a.test"),
    ("search a.test\noptions no-tld-query", "x", "x.a.test"),
    ("search a.test", "x.", "x"),
    (KUBERNETES, "x.y.", "x.y"),
    ("search a.test", "x.onion", ""),
    ("search " + "long." * 48 + "test b.test", "x" * 20, f"{'x' * 20}.b.test {'x' * 20}"),
], ids=range(10))
def test_the_order_of_a_search(start_with, dns, reach, conf, host, names):
    assert reach(start_with(conf), host) == "dns_error"
    assert names_asked(dns) == names.split()


def test_a_final_dot_names_another_host_even_with_a_connection_open(start_with, dns, origin):
    dns.names.update({"repo.a.test": ["127.0.0.1"]})
    larder = start_with("search a.test")
    assert larder.get(origin.serve(Reply(), host="repo")).status == 200
    assert larder.get(origin.serve(Reply(), host="repo.")).error == "dns_error"


def test_a_parent_is_searched_for_unless_it_has_a_final_dot(start_with, dns, origin):
    dns.names.update({"parent.corp.a.test": ["127.0.0.1"]})
    for host, asked in ("parent.corp", "parent.corp.a.test"), ("parent.corp.", "parent.corp"):
        dns.questions.clear()
        larder = start_with("search a.test\noptions ndots:2", parent=f"http://{host}:{origin.port}")
        larder.get(origin.url(host="origin.test"))
        assert names_asked(dns) == [asked]


def test_a_search_passes_a_name_without_addresses(start_with, dns, reach, origin):
    dns.names.update({"repo.a.test": [], "repo.b.test": ["127.0.0.1"], "bare.a.test": []})
    larder = start_with("search a.test b.test")
    assert reach(larder, "repo") == "127.0.0.1"
    assert "it has no address" in larder.get(origin.url(host="bare")).text


@pytest.mark.parametrize("kinds", [[A], [AAAA], [A, AAAA]], ids=["A", "AAAA", "both"])
def test_a_server_failure_does_not_lead_to_a_later_domain(start_with, dns, origin, kinds):
    dns.names.update({"repo.b.test": [], "repo.c.test": ["127.0.0.1"], "repo": ["127.0.0.1"]})
    dns.failing = {("repo.b.test", kind) for kind in kinds}
    response = start_with("search a.test b.test c.test").get(origin.serve(Reply(), host="repo"))
    assert "no DNS server gave an answer" in response.text
    assert names_asked(dns) == ["repo.a.test", "repo.b.test"]


def test_a_broken_search_domain_does_not_cut_off_full_names(start_with, dns, reach):
    dns.failing = {("origin.test.own.svc.cluster.test", kind) for kind in (A, AAAA)}
    assert reach(start_with(KUBERNETES), "origin.test") == "127.0.0.1"
    assert names_asked(dns) == ["origin.test.own.svc.cluster.test", "origin.test"]


def test_a_search_goes_on_where_aaaa_questions_are_dropped(start_with, dns, reach):
    dns.names["repo.b.test"] = ["127.0.0.1"]
    dns.dropped = {("repo.a.test", AAAA), ("repo.b.test", AAAA)}
    assert reach(start_with("search a.test b.test", dns_timeout="5m"), "repo") == "127.0.0.1"


def test_silence_does_not_lead_to_a_later_domain(start_with, dns, reach):
    dns.names["repo.b.test"] = ["127.0.0.1"]
    dns.withheld.add("repo.a.test")
    assert reach(start_with("search a.test b.test", dns_timeout="300ms"), "repo") == "dns_timeout"


# Name servers

@pytest.mark.parametrize("count", [1, 2])
def test_a_slow_answer_from_a_server_that_has_been_quick(start, dns, origin, count):
    """The answer is to the first attempt, and comes after two more have been made."""
    with NameServer() as second:
        servers = [dns, second][:count]
        larder = start(threads=1, dns_server=[server.address for server in servers],
                       dns_timeout="1m")
        for number in range(5):
            dns.names[f"quick{number}.test"] = ["127.0.0.1"]
            assert larder.get(origin.serve(Reply(), host=f"quick{number}.test")).status == 200
        dns.withheld.add("origin.test")
        second.withheld.add("origin.test")
        client = larder.ask(origin.serve(Reply(), host="origin.test"))
        eventually(lambda: sum(server.asked("origin.test") for server in servers) >= 3)
        dns.release_first()
        assert client.response().status == 200


@pytest.mark.parametrize("fault", ["failing", "dropped"])
def test_the_next_server_is_asked(start, dns, reach, fault):
    with NameServer() as first:
        setattr(first, fault, {("origin.test", A), ("origin.test", AAAA)})
        assert reach(start(dns_server=[first.address, dns.address]), "origin.test") == "127.0.0.1"
        assert first.asked("origin.test")


def test_sockets_are_closed_after_an_answer_and_after_silence(start, dns, origin):
    larder = start(threads=1, dns_timeout="300ms")
    before = larder.descriptors()
    dns.withheld.add("silent.test")
    for host, status in ("nowhere.test.", 502), ("silent.test.", 504):
        assert larder.get(origin.url(host=host)).status == status
        eventually(lambda: larder.descriptors() == before)


def test_a_truncated_answer_is_fetched_over_tcp(start, reach):
    with TruncatingServer() as server:
        assert reach(start(dns_server=server.address), "origin.test") == "127.0.0.1"


@pytest.mark.threaded
def test_a_change_to_resolv_conf_is_noticed(neighbour, start_with, reach, tmp_path):
    with NameServer("127.0.0.53", 53) as old, NameServer("127.0.0.54", 53) as new:
        old.names["repo.a.test"] = ["127.0.0.1"]
        new.names["repo.b.test"] = ["127.0.0.2"]
        larder = start_with("nameserver 127.0.0.53\nsearch a.test\n", dns_server=None)
        assert reach(larder, "repo") == "127.0.0.1"
        (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.54\nsearch b.test\n")
        eventually(lambda: reach(larder, "repo") == "127.0.0.2")


def test_servers_take_turns_with_rotate(neighbour, start_with, reach):
    with NameServer("127.0.0.53", 53) as one, NameServer("127.0.0.54", 53) as two:
        larder = start_with("nameserver 127.0.0.53\nnameserver 127.0.0.54\noptions rotate\n",
                            dns_server=None)
        for name in "x.test.", "y.test.":
            assert reach(larder, name) == "dns_error"
        assert one.asked("x.test") and two.asked("y.test")


# The hosts file

def test_lookups_open_neither_hosts_nor_resolv_conf(start_with, dns, reach, origin, tmp_path):
    larder, libc = start_with(hosts="127.0.0.2 listed.test\n"), ctypes.CDLL(None)
    with os.fdopen(libc.inotify_init()) as opens:
        for name in "hosts", "resolv.conf":
            assert libc.inotify_add_watch(opens.fileno(), bytes(tmp_path / name), IN_OPEN) > 0
        dns.withheld = {f"slow{number}.test" for number in range(50)}  # enough for a new channel
        for name in list(dns.withheld):
            larder.ask(origin.url(host=name))
        eventually(lambda: len(names_asked(dns)) == 50)
        assert reach(larder, "origin.test") == "127.0.0.1"
        assert reach(larder, "listed.test") == "127.0.0.2"
        assert not select.select([opens], [], [], 0)[0]
        (tmp_path / "hosts").read_text()
        assert select.select([opens], [], [], 0)[0]


def test_a_hosts_file_as_people_write_it(start_with, dns, reach):
    dns.names["one.test"] = ["::1"]
    larder = start_with(KUBERNETES, "\ufeff127.0.0.1\tOne.TEST  alias # remark.test\r\n"
                                    "# 127.0.0.1 off.test\r\nnonsense\r\n"
                                    "  ::1 six.test.\r\n127.0.0.2 last.test")
    for host, address in [("one.test", "127.0.0.1"), ("one.test.", "127.0.0.1"),
                          ("ALIAS", "127.0.0.1"), ("six.test", "::1"), ("last.test", "127.0.0.2"),
                          ("localhost", "::1"), ("app.localhost", "::1")]:
        assert reach(larder, host) == address, host
    assert not dns.questions
    assert reach(larder, "remark.test") == reach(larder, "off.test") == "dns_error"


@pytest.mark.threaded
def test_a_change_to_the_hosts_file_overrides_what_is_remembered(start_with, reach, tmp_path):
    larder = start_with()
    assert reach(larder, "origin.test") == "127.0.0.1"
    (tmp_path / "hosts").write_text("127.0.0.2 origin.test\n")
    eventually(lambda: reach(larder, "origin.test") == "127.0.0.2")
    (tmp_path / "hosts").write_text("")
    eventually(lambda: reach(larder, "origin.test") == "127.0.0.1")


def test_a_huge_list_of_blocked_names(start_with, dns, reach):
    blocked = "".join(f"127.0.0.2 ad{number}.test\n" for number in range(300_000))
    larder = start_with(hosts=blocked + "::1 last.test\n")
    assert reach(larder, "ad0.test") == reach(larder, "ad299999.test") == "127.0.0.2"
    assert reach(larder, "last.test") == "::1"
    assert reach(larder, "origin.test") == "127.0.0.1"
    assert names_asked(dns) == ["origin.test"]

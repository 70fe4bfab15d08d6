"""Three nodes behind HAProxy with the shipped configuration, and purges that go to several."""

import concurrent.futures
import json
import signal

import pytest

from harness import Client, Origin, Reply, Truncated, eventually, fresh, run_larder
from harness.haproxy import haproxy

OBJECTS = 150


@pytest.fixture
def nodes(start):
    return [start(name=f"node{number}", threads=1, proxy_protocol_from="127.0.0.1",
                  connect_ports="1-65535") for number in range(3)]


@pytest.fixture
def balancer(nodes, tmp_path):
    with haproxy(tmp_path, [node.authority for node in nodes]) as address:
        yield address


def fetch_all(balancer, urls):
    with Client(balancer) as client:
        responses = [client.get(url) for url in urls]
    assert {(response.status, response.body) for response in responses} == {(200, b"hello")}
    return responses


def node_of(response):
    return response["Cache-Status"].split(";")[0]


def purge(folder, admins, *arguments):
    return run_larder(folder, "purge", *arguments, *(f"--admin={admin}" for admin in admins))


def test_each_object_is_stored_once_and_one_command_purges_all(nodes, balancer, origin, tmp_path):
    urls = [origin.serve(fresh(), path=f"/get?id={number}") for number in range(OBJECTS)]
    assert {response.outcome for response in fetch_all(balancer, urls)} == {"uri-miss"}
    assert {response.outcome for response in fetch_all(balancer, urls[::-1])} == {"hit"}
    assert len(origin.requests) == OBJECTS
    eventually(lambda: sum(node.stats()["objects"] for node in nodes) == OBJECTS)
    shares = [node.stats()["objects"] for node in nodes]
    assert min(shares) > OBJECTS / 8

    done = purge(tmp_path, [node.admin_authority for node in nodes], "--all")
    assert done.returncode == 0
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == [
        f"{node.admin_authority}: Purged {share} objects" for node, share in zip(nodes, shares)]
    assert {response.outcome for response in fetch_all(balancer, urls)} == {"uri-miss"}


def test_killing_a_node_fails_only_its_own_requests(nodes, balancer, origin, gate):
    urls = [origin.serve(fresh()) for _ in range(OBJECTS)]
    homes = [node_of(response) for response in fetch_all(balancer, urls)]
    downloads = []
    while len({node_of(download) for download in downloads}) < 3:
        url = origin.serve(fresh().interrupted(gate, after=2))
        downloads.append(nodes[0].connect(balancer).ask(url).head())

    # Responses this small leave a node in one piece, so each is either whole or tried again.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        load = [pool.submit(fetch_all, balancer, urls) for _ in range(3)]
        eventually(lambda: nodes[0].stats()["hits"])
        nodes[0].kill()
        for visitor in load:
            visitor.result()

    gate.open()
    for download in downloads:
        if node_of(download) == "node0":
            with pytest.raises((Truncated, ConnectionResetError)):
                download.finish()
        else:
            assert download.finish().body == b"hello"
    for home, response in zip(homes, fetch_all(balancer, urls)):
        assert home == "node0" or (node_of(response), response.outcome) == (home, "hit")


def test_two_thirds_still_hit_once_a_node_has_drained(nodes, balancer, origin, tmp_path):
    urls = [origin.serve(fresh()) for _ in range(OBJECTS)]
    homes = [node_of(response) for response in fetch_all(balancer, urls)]
    nodes[0].signal(signal.SIGTERM)
    nodes[0].wait()
    eventually(lambda: "node1 is DOWN" in (tmp_path / "haproxy.log").read_text())
    hits = [response.outcome == "hit" for response in fetch_all(balancer, urls)]
    assert hits == [home != "node0" for home in homes]
    assert 0.45 < sum(hits) / OBJECTS < 0.88  # five standard deviations around two thirds
    print(f"{sum(hits)} of {OBJECTS} hit")


def proxied(nodes, count):
    """The log lines of each node, less the health checks."""
    def probe():
        logs = [[line for line in node.log(0) if "/healthz" not in line.url] for node in nodes]
        return sum(map(len, logs)) == count and logs

    return eventually(probe, f"{count} lines in the logs")


def test_logs_name_the_true_client(nodes, balancer, origin):
    url = origin.serve(fresh())
    sources = ["127.0.0.7", "127.0.0.8"]
    for source in sources:
        with Client(balancer, source=source) as client:
            assert client.get(url).status == 200
    assert [line.client for log in proxied(nodes, 2) for line in log] == sources


def test_tunnels_to_one_host_share_a_node_whatever_the_port(nodes, balancer):
    for _ in range(8):
        with Origin() as origin, Client(balancer) as client:
            origin.serve(fresh(), path="/")
            assert client.get(origin.authority, "CONNECT").status == 200
            assert client.get("/").body == b"hello"
    assert sorted(map(len, proxied(nodes, 8))) == [0, 0, 8]


@pytest.mark.parametrize("fault", [None, Reply(b"{}"), Reply(b'{"error": "no"}', 401)])
def test_a_purge_goes_past_a_node_that_does_not_confirm_and_fails(origin, tmp_path, fault):
    origin.serve(Reply(b'{"purged": 2, "bytes": 9}'), path="/api/purge?all=true")
    with Origin() as faulty:
        faulty.serve(fault, path="/api/purge?all=true") if fault else faulty.go_down()
        admins = [faulty.authority, origin.authority]
        text, data = purge(tmp_path, admins, "--all"), purge(tmp_path, admins, "--all", "--json")
    assert text.returncode == data.returncode == 1 and "1 of 2 nodes" in text.stderr
    assert text.stdout == f"{admins[0]}: Not confirmed.\n{admins[1]}: Purged 2 objects, 9 B.\n"
    assert list(map(json.loads, data.stdout.splitlines())) == [
        {"admin": admins[0], "confirmed": False},
        {"admin": admins[1], "confirmed": True, "purged": 2, "bytes": 9}]


def test_wrong_usage_reaches_no_node(origin, tmp_path):
    assert purge(tmp_path, [origin.authority, "127.0.0.1:99999"], "--all").returncode == 2
    done = run_larder(tmp_path, "reload", *["--admin", origin.authority] * 2)
    assert done.returncode == 2 and "only once" in done.stderr
    assert not origin.requests

"""Starting, stopping and starting again; and what the threads share."""

import re
import signal

import pytest

from harness import Client, Reply, Truncated, eventually, fresh, noise, run_larder, stale

pytestmark = pytest.mark.threaded

SIZES = [0, 1, 65_536, 65_537, 3_000_000]

whoever_accepts = pytest.mark.parametrize("threads", [1, 2])


def assert_does_not_start(larder, words, **changes):
    done = run_larder(larder.folder, *larder.arguments(**changes))
    assert done.returncode == 1
    complaint, = [line for line in done.stderr.splitlines() if "listening on" not in line]
    assert words in complaint


def test_a_busy_port_gets_one_sentence(larder, tmp_path):
    assert_does_not_start(larder, larder.authority, listen=larder.authority,
                          cache_dir=tmp_path / "other")


def test_a_cache_in_use_gets_one_sentence(larder):
    assert_does_not_start(larder, str(larder.settings["cache_dir"]))


def test_a_cache_folder_that_cannot_be_made_gets_one_sentence(larder):
    assert_does_not_start(larder, str(larder.configuration),
                          cache_dir=larder.configuration / "cache")


@pytest.mark.parametrize("threads", [1, 4])
def test_what_one_reactor_stored_the_others_hit(start, origin, threads):
    larder = start(threads=threads)
    clients = [larder.connect() for _ in range(4)]
    for number, size in enumerate(SIZES):
        url = origin.serve(fresh(noise(size)))
        assert clients[number % 4].get(url).outcome == "uri-miss"
        for client in clients:
            response = client.get(url)
            assert (response.outcome, response.body) == ("hit", noise(size))
    larder.settle(requests=5 * len(SIZES))
    assert [bool(reactor["requests"]) for reactor in larder.stats()["reactors"]] == [True] * threads


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_what_was_just_fetched_is_kept_across_a_restart(larder, origin, number):
    urls = {origin.serve(fresh(noise(size), chunked=size % 2, x_size=size)): size for size in SIZES}
    for url in urls:
        larder.get(url)
    larder.signal(number)
    larder.wait()
    larder.start(threads=3)
    for url, size in urls.items():
        hit = larder.get(url)
        assert (hit.outcome, hit["X-Size"], hit.body) == ("hit", str(size), noise(size))
    larder.settle(objects=len(SIZES))


def test_variants_and_validations_are_kept_too(larder, origin):
    varied = origin.serve(lambda request: fresh(request["Accept"].encode(), vary="Accept"))
    validated = origin.serve(stale(), fresh(status=304, x_new="1"))
    for kind in "a/a", "b/b":
        larder.get(varied, accept=kind)
        larder.get(validated)
    larder.restart()
    assert [larder.get(varied, accept=kind).text for kind in ("a/a", "b/b")] == ["a/a", "b/b"]
    assert larder.get(validated)["X-New"] == "1"
    assert len(origin.requests) == 4


def test_a_crash_loses_only_what_was_unfinished(larder, origin, gate):
    large = fresh(noise(1_000_000))
    done, unfinished = origin.serve(large), origin.serve(large.interrupted(gate, 900_000), large)
    larder.get(done)
    larder.settle(objects=1)
    larder.ask(unfinished).head().first(900_000)
    larder.kill()
    larder.start()
    for url, outcome in (done, "hit"), (unfinished, "uri-miss"):
        response = larder.get(url)
        assert (response.outcome, response.body) == (outcome, large.body)


def test_it_starts_on_the_same_ports_straight_after_a_kill(larder, origin):
    url = origin.serve(fresh())
    for _ in range(2):
        assert larder.connect().get(url).body == b"hello"
        larder.kill()
        larder.start(listen=larder.authority, admin_listen=larder.admin_authority)
    assert larder.admin("/healthz").status == 200


def test_the_default_name_is_unique_and_kept_with_the_cache(start, origin):
    url = origin.serve(Reply())
    one, other = start(name=None), start(name=None)
    via = one.get(url)["Via"]
    assert re.fullmatch(r"1\.1 larder-\w+", via)
    assert other.get(url, via=via).status == 200
    one.restart()
    assert one.get(url)["Via"] == via


@whoever_accepts
def test_term_lets_requests_finish_and_takes_no_new_ones(start, origin, gate, threads):
    def refuses():
        try:
            Client(larder.addresses[0]).close()
        except ConnectionError:
            return True

    larder = start(threads=threads)
    idle = larder.connect()
    idle.get(origin.serve(Reply()))
    response = larder.ask(origin.serve(fresh().interrupted(gate, 2))).head()
    larder.signal(signal.SIGTERM)
    assert idle.is_closed()
    eventually(refuses, "the port to close")
    gate.open()
    assert response.body == b"hello"
    response.stream.close()
    larder.wait()


@whoever_accepts
def test_term_does_not_wait_for_ever(start, origin, gate, threads):
    larder = start(drain_timeout="1s", threads=threads)
    response = larder.ask(origin.serve(fresh().interrupted(gate, 2))).head()
    larder.signal(signal.SIGTERM)
    larder.wait()
    with pytest.raises(Truncated):
        response.finish()


@whoever_accepts
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_at_once_in_a_burst_of_new_connections(start, threads, ending):
    for _ in range(3):
        larder = start(threads=threads, drain_timeout="0")
        larder.signal(signal.SIGSTOP)
        clients = [larder.ask("/healthz") for _ in range(200)]
        larder.signal(ending)
        larder.signal(signal.SIGCONT)
        larder.wait()
        for client in clients:
            client.close()


@whoever_accepts
def test_int_stops_cleanly_in_every_stage(start, origin, dns, gate, threads):
    larder = start(connect_ports=origin.port, threads=threads)
    dns.withheld.add("origin.test")
    larder.connect().send(b"GET ")
    larder.ask(origin.url(host="origin.test"))
    larder.ask(origin.serve(Reply()), "PUT", b"ha", content_length=4)
    larder.ask(origin.authority, "CONNECT").head()
    for reply in Reply(), fresh(noise(300_000)):
        larder.ask(origin.serve(reply.interrupted(gate, len(reply.body) - 1))).head()
    headless = origin.serve(gate)
    clients = [larder.ask(headless) for _ in range(3)]
    larder.settle(waiting=2)
    larder.stop()
    assert all(client.is_closed() for client in clients)

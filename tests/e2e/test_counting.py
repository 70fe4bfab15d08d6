"""Each thing is counted once, as what it is."""

import ssl
import subprocess

import pytest

from harness import Client, Reply, Truncated, cases, fresh, hang_up, inside, noise, stale, trusting


def counted(larder, *names):
    stats = larder.stats()
    return [stats[name] for name in names]


@cases("directives, reason", stored=("max-age=99", "truncated"), relayed=("no-store", "no-store"))
def test_a_download_that_breaks_off_is_one_miss_and_one_error(larder, origin, directives, reason):
    reply = Reply(noise(200_000), cache_control=directives).interrupted(hang_up, 100_000)
    for _ in range(3):
        with pytest.raises(Truncated):
            larder.get(origin.serve(reply))
    assert counted(larder, "requests", "misses", "errors", "broken_transfers") == [3, 3, 3, 3]
    assert {name: n for name, n in larder.stats()["miss_reasons"].items() if n} == {reason: 3}


def test_an_intercepted_request_is_not_counted_with_its_connect(start, ca, secure):
    larder = start(intercept="origin.test", connect_ports=secure.port,
                   origin_ca_file=ca.certificate)
    secure.serve(fresh(), path="/")
    for _ in range(4):
        inside(larder, secure.port).get("/")
    with pytest.raises(ssl.SSLCertVerificationError):
        inside(larder, secure.port, context=trusting(ca.certificate.read_text()))
    larder.settle(requests=4, hits=3, misses=1, intercepted=5, ca_refusals=1, tunnels=0, errors=0)


def test_a_client_that_hangs_up_at_the_certificate_has_refused_it(start, secure):
    larder = start(intercept="origin.test", connect_ports=secure.port)
    client, hello = larder.connect(), ssl.MemoryBIO()
    client.get(f"origin.test:{secure.port}", "CONNECT")
    with pytest.raises(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), hello, server_hostname="origin.test").do_handshake()
    client.send(hello.read())
    assert client.read_some()
    client.close()
    larder.settle(ca_refusals=1, errors=0)


def test_larders_own_pages_are_neither_requests_nor_a_saving(larder):
    for path in "/healthz", "/", "/proxy.pac":
        assert larder.get(path).status == 200
    assert larder.get("http://127.0.0.1:25/").status == 403
    larder.log(4)
    assert counted(larder, "local_requests", "requests", "bytes_sent") == [3, 1, 0]


def test_a_revalidation_in_the_background_is_logged(start, origin):
    larder, confirmation = start(threads=1), fresh(status=304)
    url = origin.serve(stale(cache_control="max-age=100, stale-while-revalidate=999"), confirmation)
    assert [larder.get(url).outcome for _ in range(2)] == ["uri-miss", "hit"]
    line = larder.log(3)[2]
    assert (line.client, line.result, line.url, int(line.bytes)) == (
        "0.0.0.0", "TCP_REFRESH_UNMODIFIED/304", url, len(confirmation.head))
    assert counted(larder, "requests", "background_fetches") == [2, 1]


def test_so_is_the_rest_of_a_download_whose_client_has_left(start, origin, gate):
    larder = start(threads=1, unattended_fill_timeout="1m")
    response = larder.ask(origin.serve(fresh(noise(300_000)).interrupted(gate, 1000))).head()
    response.first(1000)
    response.stream.reset()
    larder.log(1)
    gate.open()
    line = larder.log(2)[1]
    assert (line.client, line.result, line.bytes) == ("0.0.0.0", "TCP_MISS/200", "299000")


@cases("address, host, status", elsewhere=("127.0.0.9", "example.test", 400),
       by_address=("127.0.0.9", "127.0.0.9", 400), by_dns=("127.0.0.1", "example.test", 400),
       for_wpad=("127.0.0.9", "wpad.example.test", 200))
def test_a_redirected_connection_is_told_what_is_wrong(neighbour, larder, address, host, status):
    subprocess.run(["nft", "-f", "-"], check=True, text=True, input=f"""table ip nat {{
        chain output {{
            type nat hook output priority -100
            tcp dport 80 redirect to :{larder.addresses[0][1]}
        }}
    }}""")
    with Client((address, 80)) as client:
        response = client.get("/", host=host)
    assert response.status == status
    assert ("A firewall has redirected" in response.text) == (status == 400)
    assert larder.get("/", host="proxy.example.test").status == 200

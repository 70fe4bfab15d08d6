"""The access log, in the form that tools written for Squid read."""

import re
import signal
import time

import pytest

from harness import Reply, echo, eventually, fresh, stale


@pytest.fixture
def larder(start, origin):
    """One reactor keeps the lines in order."""
    return start(threads=1, connect_ports=origin.port)


def results(larder, count):
    return [line.result.replace("MEM_", "") for line in larder.log(count)]


def test_a_miss_and_a_hit_have_squids_ten_fields(larder, origin):
    url = origin.serve(fresh(content_type="text/plain; charset=utf-8"))
    sizes = []
    for _ in range(2):
        client = larder.connect(source="127.0.0.9").ask(url, connection="close")
        sizes.append(str(len(client.read_to_end())))
    miss, hit = larder.log(2)
    assert miss[2:] == ("127.0.0.9", "TCP_MISS/200", sizes[0], "GET", url, "-",
                        "HIER_DIRECT/127.0.0.1", "text/plain")
    assert hit.result in ("TCP_HIT/200", "TCP_MEM_HIT/200")
    assert (hit.bytes, hit.hierarchy, hit.type) == (sizes[1], "HIER_NONE/-", "text/plain")
    assert abs(float(miss.time) - time.time()) < 60
    assert re.match(r"\d{10}\.\d{3} [ \d]{5}\d 127", larder.settings["access_log"].read_text())


def test_validation_has_squids_codes(larder, origin):
    url = origin.serve(stale(), Reply(status=304, age=200), fresh(etag='"two"'))
    for _ in range(3):
        larder.get(url)
    larder.get(url, if_none_match='"two"')
    larder.get(url, cache_control="no-cache")
    *first, conditional, reload = results(larder, 5)
    assert first == ["TCP_MISS/200", "TCP_REFRESH_UNMODIFIED/200", "TCP_REFRESH_MODIFIED/200"]
    assert conditional in ("TCP_IMS_HIT/304", "TCP_INM_HIT/304")
    assert reload in ("TCP_CLIENT_REFRESH_MISS/200", "TCP_REFRESH_MODIFIED/200")


def test_a_tunnel_is_logged_when_it_ends(larder, origin):
    origin.serve(echo, path="/")
    client = larder.ask(origin.authority, "CONNECT")
    client.head()
    client.send(b"GET / HTTP/1.1\r\n\r\n" + bytes(5000))
    client.half_close()
    client.read_to_end()
    line, = larder.log(1)
    assert (line.result, line.method, line.url) == ("TCP_TUNNEL/200", "CONNECT", origin.authority)
    assert 5000 <= int(line.bytes) < 5500 and line.hierarchy == "HIER_DIRECT/127.0.0.1"


def test_refusals_and_failures_are_logged(larder, origin):
    larder.get("%s:%d" % larder.admin_addresses[0], "CONNECT")
    larder.get(origin.url(), host=None)
    larder.get(origin.url(host="nowhere.test"))
    assert results(larder, 3) == ["TCP_DENIED/403", "NONE_NONE/400", "TCP_MISS/502"]


def test_a_client_that_leaves_is_logged_as_aborted(larder, origin):
    client = larder.connect(window=4096).ask(origin.serve(Reply(bytes(20_000_000))))
    client.head()
    client.reset()
    assert results(larder, 1) == ["TCP_MISS_ABORTED/200"]


def test_queries_and_credentials_stay_out(larder, origin):
    larder.get(origin.url("/a?key=secret"), authorization="Bearer secret", cookie="a=secret")
    larder.get(f"http://user:secret@{origin.authority}/", host=origin.authority)
    assert larder.log(2)[0].url == origin.url("/a?")
    assert "secret" not in larder.settings["access_log"].read_text() + larder.stderr


def test_strangers_bytes_cannot_add_a_field_or_a_line(larder, origin):
    larder.get(origin.serve(Reply(content_type="a b\tc\x85"), path="/\x85\xa0\xe2\x80\xa8"))
    larder.get(origin.url("/\x1b[2J x"))
    assert len(larder.log(2)) == 2
    assert re.fullmatch(rb"([ -~]+\n){2}", larder.settings["access_log"].read_bytes())


def test_it_goes_to_standard_output_unless_it_is_off(start, origin):
    url = origin.serve(Reply())
    for setting, count in (None, 1), ("off", 0):
        larder = start(access_log=setting)
        larder.get(url)
        larder.stop()
        assert larder.stdout.count(url) == count and url not in larder.stderr


@pytest.mark.threaded
def test_usr1_reopens_it(larder, origin):
    path, url = larder.settings["access_log"], origin.serve(Reply())
    larder.get(url)
    larder.log(1)
    rotated = path.rename(path.with_suffix(".1"))
    larder.signal(signal.SIGUSR1)
    eventually(path.exists)
    larder.get(url)
    assert len(larder.log(1)) == len(rotated.read_text().splitlines()) == 1

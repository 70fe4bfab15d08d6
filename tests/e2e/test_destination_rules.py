"""Host and address rules, however a destination is spelt. Every address here is on loopback."""

import html

import pytest

from harness import Origin, Reply, fresh

SPELLINGS = ["127.0.0.9", "127.0.0.9.", "127.9", "127.0.9", "2130706441", "0x7f000009",
             "0X7F.0.0.9", "0177.0.0.011", "017700000011", "127.000.000.011", "[::ffff:127.0.0.9]",
             "[::FFFF:7F00:9]", "[0:0:0:0:0:ffff:7f00:0009]"]


@pytest.fixture
def origin():
    with Origin("127.0.0.9") as server:
        yield server


def by_every_way(larder, origin, host):
    authority = f"{host}:{origin.port}"
    return [larder.get(f"http://{authority}/"), larder.get(f"hTTp://{authority}/", "POST", b""),
            larder.get(f"https://{authority}/"), larder.get(authority, "CONNECT")]


@pytest.mark.parametrize("setting", ["deny_hosts", "deny_addresses"])
def test_no_spelling_of_an_address_gets_around_a_rule(start, origin, setting):
    larder = start(connect_ports=origin.port)
    origin.serve(fresh(), path="/")
    for host in SPELLINGS:
        assert larder.get(origin.url(host=host)).status == 200, host
    larder.restart(**{setting: "127.0.0.9"})
    before = len(origin.connections)
    for host in SPELLINGS:
        for response in by_every_way(larder, origin, host):
            assert response.status == 403, host
            assert f"matches 127.0.0.9 in {setting.replace('_', '-')}" in response.text
    assert len(origin.connections) == before


def test_no_spelling_of_a_name_gets_around_a_rule(start, origin, dns):
    dns.names.update({name: ["127.0.0.9"] for name in ("ads.test", "a.b.ads.test", "bads.test")})
    larder = start(deny_hosts="*.ADS.test.", allow_hosts=".test", connect_ports=origin.port)
    for host in "ads.test", "ADS.Test", "ads.test.", "a.b.ads.test", "127.0.0.9":
        assert {each.status for each in by_every_way(larder, origin, host)} == {403}, host
    for host in ("ads.test..", "ads..test", "%61ds.test", "ads.test%00.test",
                 "ads.test\\.bads.test", "ads\xe3\x80\x82test", "[ads.test]", "[::1%25lo]"):
        assert {each.status for each in by_every_way(larder, origin, host)} == {400}, host
    assert larder.get(origin.url(host="bads.test@ads.test")).status == 403
    assert larder.get(f"bads.test@ads.test:{origin.port}", "CONNECT").status == 400
    assert not dns.questions and not origin.connections
    origin.serve(Reply(), path="/")
    assert larder.get(origin.url(host="bads.test"), host="ads.test").status == 200
    assert origin.requests[0]["Host"] == f"bads.test:{origin.port}"


def test_a_name_is_judged_by_each_address_that_it_leads_to(start, origin, dns):
    dns.names.update({"four.test": ["127.0.0.9"], "mapped.test": ["::ffff:127.0.0.9"],
                      "both.test": ["127.0.0.9", "127.0.0.10"]})
    larder = start(deny_addresses="127.0.0.0/8", exempt_addresses="127.0.0.10",
                   connect_ports=origin.port)
    for host in "four.test", "mapped.test":
        assert {each.error for each in by_every_way(larder, origin, host)} == {
            "destination_ip_prohibited"}
    with Origin("127.0.0.10", origin.port) as exempt:
        assert larder.get(exempt.serve(Reply(), host="both.test")).status == 200
    assert not origin.connections


@pytest.mark.parametrize("rule", ["deny-hosts = four.test", "deny-addresses = 127.0.0.9"])
def test_a_new_rule_covers_hits_fills_and_pooled_connections(start, origin, dns, gate, rule):
    dns.names["four.test"] = ["127.0.0.9"]
    larder = start(threads=1)
    passed, stored, filling = (origin.serve(answer, host="four.test")
                               for answer in (Reply(), fresh(), fresh().interrupted(gate, 2)))
    larder.ask(filling).head()
    larder.get(stored)
    larder.configuration.write_text(rule)
    larder.api("reload", "POST")
    for url in passed, stored, filling:
        assert larder.get(url).status == 403
    assert len(origin.requests) == 2


def test_a_block_page_names_the_rule_and_keeps_markup_as_text(start, tmp_path):
    (listing := tmp_path / "<i>list").write_text("# a hosts file\n0.0.0.0 ads.test\n")
    larder = start(deny_hosts=f"@{listing}")
    page = larder.get("http://ads.test/<i>", accept="text/html").text
    assert "matches ads.test in deny-hosts (<i>list, line 2)" in html.unescape(page)
    assert "<i>" not in page and str(tmp_path) not in page

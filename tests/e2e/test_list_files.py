"""Lists as they are published, or left over from Squid and NO_PROXY."""

import pytest

from harness import Origin, Reply, cases, run_larder

GOOD = "".join(f"0.0.0.0 host{number}.test\n" for number in range(14_000))


@pytest.fixture
def parent():
    """It answers for every host, so that no name needs to be looked up."""
    with Origin() as server:
        yield server


@pytest.fixture
def denied(start, parent, tmp_path):
    """Those of the hosts that get a 403, when the file `list` has the text."""
    def probe(text, hosts, **settings):
        (tmp_path / "list").write_text(text)
        settings = settings or {"deny_hosts": "@../list"}
        larder = start(parent=parent.authority, **settings)
        statuses = {host: larder.get(url_at(parent, host)).status for host in hosts.split()}
        assert set(statuses.values()) <= {200, 403}
        return " ".join(host for host in statuses if statuses[host] == 403)

    return probe


@pytest.fixture
def check(tmp_path):
    def run(text, key="deny-hosts", value="@list", *more):
        (tmp_path / "list").write_text(text)
        return run_larder(tmp_path, "check", "-c", "/dev/null", f"--{key}", value, *more)

    return run


def url_at(parent, host):
    parent.serve(Reply(), path=f"http://{host}/")
    return f"http://{host}/"


def test_one_wrong_line_is_skipped_and_named_at_start_at_reload_and_by_check(
        start, check, tmp_path):
    warning = 'list:14001: deny-hosts: skipped, because "pool..two.test" is not a host'
    done = check(GOOD + "0.0.0.0 pool..two.test\n0.0.0.0 last.test\n")
    assert done.returncode == 0 and f"larder: warning: {warning}" in done.stderr
    larder = start(deny_hosts=f"@{tmp_path}/list")
    assert larder.stderr.count(warning) == 1
    for host in "host0.test", "last.test":
        assert larder.get(f"http://{host}/").status == 403
    assert warning in larder.cli("reload").stdout
    larder.said("reloaded the configuration")
    assert larder.stderr.count(warning) == 2


def test_the_warnings_about_a_file_are_few_and_give_the_total(check):
    done = check(GOOD + "a..test\n" * 3000)
    assert done.returncode == 0 and len(done.stderr.splitlines()) == 6
    assert done.stderr.endswith("skipped 3000 wrong lines in all\n")


@cases("text, complaint",
       web_page=("\n<html>\nToo many requests\nTry again later\nThank you\n", "is a web page"),
       plain_error=("404: Not Found", "half or more"),
       json=('{\n"message": "rate limit",\n"status": 429\n}\n', "half or more"),
       no_hosts=("[Adblock Plus 2.0]\nnews.test##.banner\n/ads/*\n", "no rule in this file"),
       negation=(".a.test\n.b.test\n.c.test\n!secret.a.test\n", "is a negation"))
def test_a_file_that_is_not_the_list_that_was_meant_is_refused(check, text, complaint):
    done = check(text, "allow-hosts")
    assert done.returncode == 2 and complaint in done.stderr


def test_an_empty_file_is_warned_of_unless_a_comment_shows_that_it_is_meant(check):
    assert check("").stderr == "larder: warning: list: deny-hosts: the file is empty\n"
    assert check("# Nothing yet\n").stderr == ""


def test_a_name_that_was_cut_at_a_space_is_explained(check):
    assert 'write @"FILE" if the name has spaces' in check("", value="@my list").stderr


def test_a_skipped_line_admits_nobody(start, origin, tmp_path):
    (tmp_path / "list").write_text("127.0.0.2\n127.0.0.3\n127.0.0.4\nexcept 127.0.0.5\n"
                                   "127.0.0.6 /8\n")
    larder = start(allow_clients="@../list")
    url = origin.serve(Reply())
    assert [larder.connect(source=f"127.0.0.{n}").get(url).status for n in (4, 5, 6)] == [
        200, 403, 403]


ADBLOCK = """\
[Adblock Plus 2.0]
! Title: Ours
!comment.test
||ads.test^
@@||good.ads.test^
||deep.good.ads.test^
||forced.good.ads.test^$important
||all.test^$all
|exact.test^
@@|www.all.test^|
plain.test
news.test##.banner
news.test,blog.test#@#.banner
||social.test^$third-party
||cdn.test/ads/*
/banner/*/img^
"""


def test_an_adblock_list_denies_whole_hosts_and_nothing_for_its_other_rules(denied, check):
    blocked = ("ads.test www.ads.test forced.good.ads.test all.test a.www.all.test exact.test "
               "plain.test")
    free = ("good.ads.test deep.good.ads.test www.all.test www.exact.test comment.test news.test "
            "blog.test social.test cdn.test bads.test")
    assert denied(ADBLOCK, f"{blocked} {free}") == blocked
    assert check(ADBLOCK).stderr == (
        "larder: warning: list:12: deny-hosts: skipped, with every other rule that is not about a "
        "whole host (5 in all)\n")


def test_an_exception_holds_only_within_its_own_file(denied, tmp_path):
    (tmp_path / "other").write_text("||b.test^\n@@||a.test^\n")
    assert denied("||a.test^\n||c.test^\n@@||b.test^\n@@||c.test^\n@@||d.test^\n",
                  "a.test b.test c.test d.test",
                  deny_hosts="@../list d.test @../other") == "a.test b.test d.test"


def test_an_exception_in_a_list_of_allowed_hosts_is_not_allowed(denied):
    assert denied("||a.test^\n@@||secret.a.test^\n", "www.a.test secret.a.test",
                  allow_hosts="@../list") == "secret.a.test"


def test_a_dnsmasq_list_covers_subdomains_and_its_most_specific_line_wins(denied):
    text = ("# Ours\naddress=/a.test/0.0.0.0\naddress=/b.test/c.test/\naddress=/d.test/#\n"
            "server=/e.test/\nlocal=/.f.test/ # why\nserver=/ok.a.test/#\n"
            "address=/bad.ok.a.test/::\n")
    blocked = "a.test www.a.test b.test x.c.test d.test x.e.test f.test bad.ok.a.test"
    assert denied(text, blocked + " ok.a.test www.ok.a.test g.test") == blocked


def test_a_dot_before_the_file_covers_subdomains(denied):
    hosts = "social.test www.social.test www.chat.test asocial.test"
    text = "social.test\n0.0.0.0 chat.test\n192.0.2.1\n"
    assert denied(text, hosts) == "social.test"
    covered = denied(text, hosts, deny_hosts=".@../list")
    assert covered == "social.test www.social.test www.chat.test"


def test_check_points_to_the_dot_only_for_a_list_of_bare_names(check):
    assert "deny-hosts = .@list" in check("social.test\nchat.test\n").stderr
    for text in "a.test\n.b.test\n", "0.0.0.0 a.test\n", "192.0.2.1\n":
        assert check(text).stderr == ""
    done = check("social.test\n", "deny-hosts", ".@list", "--show")
    assert done.stderr == "" and "deny-hosts = .@list\n" in done.stdout


def test_two_hashes_start_a_comment_outside_an_adblock_list(denied, check):
    assert denied("a.test##why\n", "a.test") == "a.test"
    assert "the whole host is listed" in check("a.test##why\n").stderr


@cases("entry, inside, outside",
       range_with_mask=("127.0.1.0-127.0.3.0/24", "127.0.3.200", "127.0.4.1"),
       range_with_netmask=("127.0.1.9-127.0.2.9/255.255.255.0", "127.0.1.1", "127.0.3.1"),
       all=("all", "127.9.9.9", None), old_all=("0/0", "127.9.9.9", None),
       ipv4=("ipv4", "127.9.9.9", None), ipv6=("ipv6", None, "127.0.0.1"))
def test_the_forms_of_a_squid_src_file(start, origin, tmp_path, entry, inside, outside):
    (tmp_path / "list").write_text(entry + "\n")
    larder = start(allow_clients="@../list")
    for source, status in (inside, 200), (outside, 403):
        if source:
            assert larder.connect(source=source).get(origin.serve(Reply())).status == status


@cases("value, direct, indirect",
       no_proxy=("localhost,127.0.0.0/24,.corp.test", "127.0.0.1", "127.0.1.1"),
       spaces=(" localhost , ::1, fd00::/8,[::2]:80 ,.origin.test,", "origin.test", "far.test"),
       no_lookup=("127.0.0.0/8", "127.0.0.1", "origin.test"),
       port=("origin.test:{port}, 127.0.0.1:1", "origin.test", "127.0.0.1"),
       star=("*:{port}", "origin.test", "origin.test:1025"))
def test_parent_bypass_takes_a_value_of_no_proxy(start, parent, origin, value, direct, indirect):
    larder = start(parent=parent.authority, parent_bypass=value.format(port=origin.port))
    assert larder.get(origin.serve(Reply(b"direct"), host=direct)).body == b"direct"
    authority = indirect if ":" in indirect else f"{indirect}:{origin.port}"
    assert larder.get(url_at(parent, authority)).status == 200
    assert len(origin.requests) == len(parent.requests) == 1


def test_a_pattern_for_files_is_warned_of(check):
    for done in check("", value="*.exe"), check("*.tar.gz\n"), check("", value="*.ZIP"):
        assert done.returncode == 0 and "not files of that type" in done.stderr
    assert check("", value="*.ru .zip *.exe.test").stderr == ""


@pytest.mark.parametrize("text", ["Not Found", "Too Many Requests\n", "404: Not Found"])
def test_a_failed_download_in_plain_text_does_not_replace_a_list(start, tmp_path, text):
    (hosts := tmp_path / "hosts").write_text("ads.test\n")
    larder = start(deny_hosts=f"@{hosts}")
    hosts.write_text(text)
    refusal = larder.reload("")
    assert refusal.status == 400 and "error message, and not a list" in refusal.text
    assert larder.get("http://ads.test/").status == 403

"""The commands, against a scripted admin port: what they send, print and exit with."""

import functools
import json
import os
import pathlib
import shutil
import tempfile

import pytest

from harness import Reply, hang_up, run_larder

CONTROLS = "\x1b[2J\x9b\r\x00"
OBJECT = {"url": "http://a.test/", "status": 200, "bytes": 1536, "age": 30, "lifetime": 3630,
          "fresh": True}


def answer(value, status=200):
    return Reply(json.dumps(value).encode(), status)


@pytest.fixture
def run(tmp_path, origin):
    (tmp_path / "larder.conf").write_text(f"admin-listen = {origin.authority}\n")
    return functools.partial(run_larder, tmp_path, "-c", "larder.conf")


def test_version_and_help(run):
    assert run("--version").stdout.startswith("larder 0.")
    assert "--cache-size SIZE" in run("-h").stdout
    done = run("purge", "--help")
    assert done.returncode == 0 and "--dry-run" in done.stdout and "explain" not in done.stdout


@pytest.mark.parametrize("arguments, complaint", [
    (["prge"], "did you mean purge?"),
    (["--lisen", "x"], "did you mean --listen?"),
    (["purge", "--all", "--dryrun"], "did you mean --dry-run?"),
    (["--cache-dir", "--threads", "2"], "--cache-dir needs a value"),
    (["check", "--cache-size", "10", "GB"], "quotes"),
    (["--json"], "does not go with serving"),
    (["stats", "--all"], "does not go with stats"),
    (["purge"], "exactly one"),
    (["purge", "--all", "http://a.test/"], "exactly one"),
    (["purge", "--all=false"], "takes no value"),
    (["purge", "--prefix", ""], "is empty"),
    (["purge", "--host", "a", "--host", "b"], "only once"),
    (["purge", "http://a.test/", "http://b.test/"], "too many"),
    (["list", "--host", "a", "--prefix", "http://a/"], "not both"),
    (["explain"], "needs a URL"),
    (["stats", "--admin", "127.0.0.1:99999"], "HOST:PORT"),
    (["stats", "--admin-listen", "off"], "--admin ADDRESS"),
    (["stats", "--admin-listen", "127.0.0.1:0"], "--admin ADDRESS"),
])
def test_wrong_usage_is_explained_and_sends_nothing(run, origin, arguments, complaint):
    done = run(*arguments)
    assert (done.returncode, done.stdout, origin.requests) == (2, "", [])
    assert complaint in done.stderr


@pytest.mark.parametrize("arguments, query, verb", [
    (["http://a.test/a b?c=%41&all=true+#é"],
     "url=http://a.test/a%20b%3Fc%3D%2541%26all%3Dtrue%2B%23%C3%A9", "Purged"),
    (["--prefix", "http://a.test/x\r\n"], "prefix=http://a.test/x%0D%0A", "Purged"),
    (["--host=.a.test"], "host=.a.test", "Purged"),
    (["--dry-run", "--all"], "all=true&dry-run=true", "Would purge"),
])
def test_purge_sends_its_selector_as_typed(run, origin, arguments, query, verb):
    origin.serve(answer({"purged": 3, "bytes": 3 << 20}), path=f"/api/purge?{query}")
    done = run("purge", *arguments)
    assert (done.returncode, done.stdout) == (0, f"{verb} 3 objects, 3.0 MiB.\n")
    assert origin.saw(1).method == "POST"


def test_the_token_is_sent_to_the_address_given(run, origin, tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    stats = {"hits": 3, "misses": 1, "uptime": 3700, "reactors": [{"requests": 4}],
             "miss_reasons": {"no-store": 1, "private": 0}}
    origin.serve(answer(stats), path="/api/stats")
    flags = ["--admin-listen=off", "--admin", origin.url(), "--admin-token-file=token"]
    assert json.loads(run("stats", "--json", *flags).stdout) == stats
    assert b"\r\nAuthorization: Bearer s3cret\r\n" in origin.connections[0].received
    text = run("stats", *flags).stdout
    assert "75.0%" in text and "1h 1m" in text and "no-store" in text and "private" not in text


def test_list_follows_the_cursor(run, origin):
    stale = {**OBJECT, "url": "http://a.test/2", "fresh": False}
    first = "/api/objects?host=a.test&limit=1000"
    origin.serve(answer({"objects": [OBJECT], "next": "x&y"}), path=first)
    origin.serve(answer({"objects": [], "next": "z"}), path=first + "&after=x%26y")
    origin.serve(answer({"objects": [stale], "next": None}), path=first + "&after=z")
    assert json.loads(run("list", "--host", "a.test", "--json").stdout) == {
        "objects": [OBJECT, stale], "next": None}
    assert [line.split() for line in run("list", "--host", "a.test").stdout.splitlines()[1:]] == [
        ["200", "1.5", "KiB", "30s", "1h", "http://a.test/"],
        ["200", "1.5", "KiB", "30s", "stale", "http://a.test/2"]]


def test_an_empty_list_is_no_failure(run, origin):
    origin.serve(answer({"objects": [], "next": None}), path="/api/objects?limit=1000")
    done = run("list")
    assert (done.returncode, done.stdout) == (0, "")
    assert json.loads(run("list", "--json").stdout)["objects"] == []


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_no_control_character_reaches_the_terminal(run, origin, form):
    variant = {**OBJECT, "vary": [CONTROLS], "validators": [CONTROLS], "variant": CONTROLS,
               "lifetime_source": CONTROLS, "head": f"HTTP/1.1 200 OK\r\nServer: {CONTROLS}\r\n"}
    origin.serve(answer({"url": CONTROLS, "stored": True, "variants": [variant],
                         "not_stored": {"reason": CONTROLS, "explanation": CONTROLS}}),
                 answer({"error": CONTROLS}, 500), path="/api/explain?url=u")
    origin.serve(answer({"objects": [{**OBJECT, "url": CONTROLS}]}), path="/api/objects?limit=1000")
    for arguments in [["explain", "u"], ["explain", "u"], ["list"]]:
        done = run(*arguments, *form)
        text = (done.stdout + done.stderr).replace("\n", "")
        assert "[2J" in text and text.isascii() and text.isprintable()


@pytest.mark.parametrize("script, status, complaint", [
    (answer({"error": "the prefix is not a URL"}, 400), 2, "the prefix is not a URL"),
    (answer({"error": "a token is needed"}, 401), 1, "--admin-token-file"),
    (Reply(b"<html>", 400), 1, "does not answer like Larder's admin port"),
    (Reply(b"<html>"), 1, "does not answer like Larder's admin port"),
    (answer({"purged": 1}).interrupted(hang_up, 4), 1, "closed early"),
    ([b"SSH-2.0-OpenSSH\r\n\r\n", hang_up], 1, "not HTTP"),
])
def test_a_failure_is_explained(run, origin, script, status, complaint):
    origin.serve(script, path="/api/purge?all=true")
    done = run("purge", "--all")
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr


def test_a_proxy_that_is_not_running_is_named(run, origin):
    origin.go_down()
    done = run("stats")
    assert done.returncode == 1
    assert f"{origin.authority}: Connection refused" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it is about what root does")
def test_root_makes_the_ca_as_the_owner_of_its_folder(tmp_path):
    with tempfile.TemporaryDirectory() as folder:  # nobody cannot reach into tmp_path
        shutil.chown(folder, "nobody")
        made = run_larder(tmp_path, "ca", "--ca-dir", folder)
        assert made.returncode == 0
        assert pathlib.Path(folder, "ca.key").owner() == "nobody"
        assert run_larder(tmp_path, "ca", "--ca-dir", folder).stdout == made.stdout

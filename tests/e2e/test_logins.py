"""Basic proxy authentication, against files that the real htpasswd wrote."""

import concurrent.futures
import ctypes
import json
import resource

import pytest

from harness import Reply, basic, cases, curl, echo, fresh, htpasswd, inside, run_larder
from harness.browser import Browser

ALICE = basic("alice", "open sesame")


@pytest.fixture
def guarded(start, tmp_path):
    (tmp_path / "users").write_text(htpasswd("alice", "open sesame", "-B"))
    return lambda **settings: start(auth_file=tmp_path / "users", **settings)


def assert_challenged(response):
    assert response.status == 407
    assert response["Proxy-Authenticate"].startswith('Basic realm="Larder"')


def test_every_scheme_takes_the_right_password_and_no_other(start, origin, tmp_path):
    passwords = ["x", "sixteen bytes 16", "pä:ss \"wörd\" #1", "long " * 14]
    schemes = ["-m", "-B", "-2", "-5", "-s"]
    (tmp_path / "users").write_text("".join(
        htpasswd(f"u{scheme}{number}", password, scheme)
        for scheme in schemes for number, password in enumerate(passwords)))
    larder = start(auth_file=tmp_path / "users")
    url = origin.serve(fresh())
    for place, scheme in enumerate(schemes):
        client = larder.connect(source=f"127.0.0.{10 + place}")
        for number, password in enumerate(passwords):
            name = f"u{scheme}{number}"
            assert client.get(url, proxy_authorization=basic(name, password)).status == 200
            assert_challenged(client.get(url, proxy_authorization=basic(name, password[:-1])))


def test_nothing_is_served_without_one_and_it_goes_no_further(guarded, origin):
    larder = guarded(threads=1, deny_hosts="blocked.test")
    url = origin.serve(fresh())
    client = larder.connect()
    assert client.get(url, proxy_authorization=ALICE).status == 200
    assert "Proxy-Authorization" not in origin.requests[0]
    for value in (None, "Basic", "Basic !!!!", "Basic YWxpY2U=", "Bearer " + ALICE[6:],
                  basic("alice", "open sesame\0"), basic("Alice", "open sesame"),
                  basic("nobody", "open sesame"), basic("alice", "x" * 5000), basic("", "")):
        assert_challenged(client.get(url, proxy_authorization=value))
    assert_challenged(client.get("http://blocked.test/"))
    assert client.get(url, proxy_authorization="bASIC  " + ALICE[6:]).outcome == "hit"
    assert client.get("/proxy.pac").status == 200
    assert [(line.result, line.user) for line in larder.log(14)[:13]] == [
        ("TCP_MISS/200", "alice"), *[("TCP_DENIED/407", "-")] * 11, ("TCP_HIT/200", "alice")]


def test_connect_is_challenged_and_tried_again_on_the_same_connection(guarded, origin):
    larder = guarded(connect_ports=origin.port)
    url = origin.serve(echo, path="/")
    client = larder.connect()
    assert_challenged(client.get(origin.authority, "CONNECT"))
    assert not origin.connections
    assert client.get(origin.authority, "CONNECT", proxy_authorization=ALICE).status == 200
    client.send(client.encode("/") + b"ping")
    assert client.read(4) == b"ping"
    assert curl(larder.authority, "--proxytunnel", "--proxy-anyauth", "--proxy-user",
                "alice:open sesame", origin.serve(Reply())) == "hello"

    eager = larder.connect()
    eager.send(eager.encode(origin.authority, "CONNECT")
               + eager.encode(url, proxy_authorization=ALICE))
    assert_challenged(eager.response())
    assert eager.is_closed()


def test_a_body_waits_for_the_check_and_is_never_taken_for_a_request(guarded, origin):
    larder = guarded()
    url = origin.serve(Reply())
    client = larder.connect()
    assert_challenged(client.get(url, "POST", client.encode(url, proxy_authorization=ALICE)))
    assert client.is_closed()
    assert larder.get(url, "POST", b"x" * 100_000, proxy_authorization=ALICE).status == 200
    assert [request.body for request in origin.requests] == [b"x" * 100_000]


def test_guessing_is_braked_for_that_client_but_one_old_password_is_not(guarded, origin):
    def attempt(source, password):
        with larder.connect(source=source) as client:
            return client.get(url, proxy_authorization=basic("alice", password))

    larder = guarded()
    url = origin.serve(fresh())
    assert {attempt("127.0.0.2", "old").status for _ in range(20)} == {407}
    assert attempt("127.0.0.2", "open sesame").status == 200
    statuses = [attempt("127.0.0.3", f"guess {number}").status for number in range(20)]
    assert statuses[:10] == [407] * 10 and 429 in statuses
    assert attempt("127.0.0.2", "open sesame").status == 200


def test_no_reload_forgives_a_guesser(guarded, origin):
    larder = guarded()
    url = origin.serve(fresh())
    statuses = []
    while 429 not in statuses and len(statuses) < 30:
        guess = basic("alice", f"guess {len(statuses)}")
        statuses.append(larder.get(url, proxy_authorization=guess).status)
        larder.api("reload", "POST")
    assert statuses[:10] == [407] * 10 and statuses[-1] == 429


@pytest.mark.threaded
def test_a_crowd_logs_in_at_once_while_others_leave_in_mid_check(guarded, origin):
    def visit(number):
        leaver = larder.connect(source=f"127.0.1.{number + 1}")
        leaver.ask(url, proxy_authorization=basic("alice", str(number))).reset()
        return larder.get(url, proxy_authorization=ALICE).status

    larder = guarded()
    url = origin.serve(fresh())
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        assert set(pool.map(visit, range(60))) == {200}


@pytest.mark.threaded
def test_three_hundred_users_on_six_connections_each_outlast_a_reload(start, origin, tmp_path):
    def statuses():
        for number, client in enumerate(clients):
            client.ask(url, proxy_authorization=basic(f"user{number // 6}", "secret"))
        return [client.response().status for client in clients]

    def save(hashes):
        (tmp_path / "users").write_text("".join(f"user{n}:{hashes[n]}\n" for n in hashes))

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    old, new = (htpasswd("", password, "-BC8").strip()[1:] for password in ("secret", "other"))
    save(dict.fromkeys(range(300), old))
    larder = start(auth_file=tmp_path / "users")
    url = origin.serve(fresh())
    larder.get(url, proxy_authorization=basic("user0", "secret"))
    clients = [larder.connect() for _ in range(1800)]
    assert statuses() == [200] * 1800
    save({**dict.fromkeys(range(2, 300), old), 1: new})
    larder.api("reload", "POST")
    assert statuses() == [407] * 12 + [200] * 1788


def test_the_login_of_a_connect_holds_inside_until_a_reload_ends_it(guarded, secure, ca, tmp_path):
    larder = guarded(intercept="origin.test", connect_ports=secure.port, threads=1,
                     origin_ca_file=ca.certificate)
    secure.serve(fresh(), path="/")
    assert_challenged(larder.get(f"origin.test:{secure.port}", "CONNECT"))
    client = inside(larder, secure.port, proxy_authorization=ALICE)
    assert client.get("/").status == 200
    assert (larder.log(4)[3].method, larder.log(4)[3].user) == ("GET", "alice")
    larder.api("reload", "POST")
    assert client.get("/").outcome == "hit"
    (tmp_path / "users").write_text(htpasswd("alice", "changed", "-m"))
    larder.api("reload", "POST")
    assert client.get("/").status == 403 and client.is_closed()
    assert_challenged(larder.get(secure.authority, "CONNECT", proxy_authorization=ALICE))
    assert inside(larder, secure.port, proxy_authorization=basic("alice", "changed"))


def test_the_file_may_be_as_people_save_it_or_empty(start, origin, tmp_path):
    name, _, digest = htpasswd("alice", "open sesame", "-m").strip().partition(":")
    bob = htpasswd("bob smith", "b", "-s").strip()
    (tmp_path / "users").write_text(
        f"\ufeff# {'staff ' * 99}\r\n\r\n  {name} : {digest} # her\r\n\t{bob}:Bob of sales")
    larder = start(auth_file=tmp_path / "users", threads=1)
    url = origin.serve(fresh())
    for login in ALICE, basic("bob smith", "b"):
        assert larder.get(url, proxy_authorization=login).status == 200
    assert larder.log(2)[1].user == "bob%20smith"
    (tmp_path / "users").write_text("# nobody\n")
    larder.restart()
    assert_challenged(larder.get(url, proxy_authorization=ALICE))


def test_every_method_of_libcrypt_is_checked(start, origin, tmp_path):
    library = ctypes.CDLL("libcrypt.so.1")
    library.crypt.restype = library.crypt_gensalt.restype = ctypes.c_char_p
    prefixes = b"$1$", b"$y$", b"$gy$", b"$7$", b"$2a$", b"$sha1", b"$md5", b"$3$", b"_", b""
    salts = [library.crypt_gensalt(prefix, ctypes.c_ulong(0), None, 0) for prefix in prefixes]
    salts += [b"$2x$04$" + b"." * 22, b"bigcrypt......"]
    (tmp_path / "users").write_bytes(b"".join(
        b"u%d:%s\n" % (number, library.crypt(b"open sesame", salt))
        for number, salt in enumerate(salts)))
    larder = start(auth_file=tmp_path / "users")
    assert "warning" not in larder.stderr
    url = origin.serve(fresh())
    for number in range(len(salts)):
        client = larder.connect(source=f"127.0.0.{10 + number}")
        assert [client.get(url, proxy_authorization=basic(f"u{number}", password)).status
                for password in ("open sesame", "shut sesame")] == [200, 407]


@cases("digest, complaint",
       plain=("hunter2", "is not hashed with"),
       unknown=("$argon2id$v=19$hunter2", "is not hashed with"),
       disabled=("!$1$hunter2", "is not hashed with"),
       empty=("", "is not hashed with"),
       cut_short=("$apr1$salt$hunter2", "damaged"),
       endless=("$2y$31$" + "hunter2".ljust(53, "x"), "too costly"))
def test_a_hash_that_cannot_be_checked_locks_out_only_its_user(
        start, origin, tmp_path, digest, complaint):
    (tmp_path / "users").write_text(htpasswd("alice", "open sesame", "-s") + f"bob:{digest}")
    larder = start(auth_file=tmp_path / "users")
    larder.said(f'warning: .*users:2: "bob" cannot log in.*{complaint}')
    assert "hunter2" not in larder.stderr
    url = origin.serve(fresh())
    assert larder.get(url, proxy_authorization=ALICE).status == 200
    for password in digest, "open sesame":
        assert_challenged(larder.get(url, proxy_authorization=basic("bob", password)))


def test_stray_lines_among_many_users_get_a_few_warnings(tmp_path):
    line = htpasswd("", "a", "-s")
    (tmp_path / "users").write_text("".join(f"u{n}{line}" for n in range(99)) + "hunter2\n" * 50)
    done = run_larder(tmp_path, "check", "--auth-file", "users")
    assert done.returncode == 0 and len(done.stderr.splitlines()) == 6
    assert "users: 50 lines in all" in done.stderr and "hunter2" not in done.stderr


@cases("line, complaint",
       no_colon=("bob hunter2", "NAME:HASH"),
       no_name=(":hunter2", "name"),
       twice=("alice:{SHA}" + "hunter2".ljust(27, "x") + "=", "on line 1 already"))
def test_a_bad_line_is_named_without_its_secret(tmp_path, line, complaint):
    (tmp_path / "users").write_text(htpasswd("alice", "a", "-s") + line)
    done = run_larder(tmp_path, "check", "--auth-file", "users")
    assert done.returncode == 2 and done.stderr.startswith("users:2: ")
    assert complaint in done.stderr and "hunter2" not in done.stderr


def test_chromium_logs_in(guarded, origin, tmp_path):
    """An extension stands in for the person at the dialog, and opens the page once it is ready."""
    larder = guarded(http_ports=origin.port, connect_ports=origin.port)
    url = origin.serve(Reply(b"<img src=/shown>", content_type="text/html"), host="origin.test")
    (extension := tmp_path / "extension").mkdir()
    (extension / "manifest.json").write_text(json.dumps({
        "manifest_version": 3, "name": "login", "version": "1", "host_permissions": ["<all_urls>"],
        "permissions": ["webRequest", "webRequestAuthProvider"],
        "background": {"service_worker": "login.js"}}))
    (extension / "login.js").write_text("""
        chrome.webRequest.onAuthRequired.addListener(
            () => ({authCredentials: {username: "alice", password: "open sesame"}}),
            {urls: ["<all_urls>"]}, ["blocking"]);
        chrome.windows.create({url: "%s"});""" % url)
    with Browser(tmp_path / "profile", f"--proxy-server={larder.authority}",
                 f"--load-extension={extension}"):
        assert origin.saw(2).target == "/shown"
    larder.stop()
    assert ("TCP_MISS/200", url, "alice") in [(line.result, line.url, line.user)
                                              for line in larder.log(1)]

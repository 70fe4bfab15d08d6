"""Configuration as an operator meets it: files, flags, variables and `larder check`."""

import functools
import pathlib
import re

import pytest

from harness import cases, run_larder

ROOT = pathlib.Path(__file__).parents[2]

CLEAN = """\
listen = 127.0.0.1:8080, [::1]:8080
cache-size = 2G
offline = yes
deny-hosts = .ads.test @list
connect-timeout = 90s
"""

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "capitals": lambda text: text.upper().replace("@LIST", "@list"),
    "stray spaces": lambda text: "  " + text.replace(" ", " \t ").replace("\n", " \t\n\t  "),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "blank lines": lambda text: text.replace("\n", "\n\n \n"),
    "long comments": lambda text: text.replace("\n", f" # {'é' * 300}\n; {'a = ' * 300}\n"),
    "no final newline": lambda text: text.rstrip("\n"),
}


@pytest.fixture
def run(tmp_path):
    (tmp_path / "larder.conf").touch()
    return functools.partial(run_larder, tmp_path, "-c", "larder.conf")


@pytest.fixture
def save(tmp_path):
    return lambda name, text, encoding="utf-8": (tmp_path / name).write_bytes(text.encode(encoding))


def shown(done):
    assert (done.returncode, done.stderr) == (0, "")
    return dict(line.split(" = ") for line in done.stdout.splitlines())


def test_check_accepts_a_good_file_and_makes_nothing(run, save, tmp_path):
    save("larder.conf", "cache-dir = cache\naccess-log = access.log\n")
    done = run("check")
    assert (done.returncode, done.stdout) == (0, "The configuration in larder.conf is valid.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["larder.conf"]


@pytest.mark.parametrize("command", [["check"], []])
def test_every_fault_is_reported_with_its_place(run, save, command):
    save("larder.conf", "# Ours\ncache-sise = 1G\n\nthreads = many\nallow-clients = @clients\n")
    save("clients", "10.0.0.0/8\n10.0.0.0/40\n")
    done = run(*command, "--idle-timeout", "5", environment={"LARDER_OFLINE": "yes"})
    assert (done.returncode, done.stdout) == (2, "")
    lines = done.stderr.splitlines()
    assert [line.split(": ")[0] for line in lines] == [
        "larder.conf:2", "larder.conf:4", "clients:2", "LARDER_OFLINE", "--idle-timeout"]
    assert "did you mean cache-size?" in lines[0]
    assert "did you mean LARDER_OFFLINE?" in lines[3]


@cases("line, guess",
       deny_clients=("deny-clients = 10.0.0.1", None),
       misspelt=("deni-clients = ::1", "deny-hosts"),
       block_clients=("blocked_clients = ::1", None),
       deny_ports=("deny-ports = 25", "deny-hosts"),
       allow=("allow-addresses = ::1", "exempt-addresses"), no=("no-intercept = a.test", None),
       joined=("nointercept = a.test", None), online=("online = yes", None),
       least=("min-object-size = 1M", None), mutable=("[rule a]\ncache = mutable", None),
       block_hosts=("block-hosts = a.test", "deny-hosts"), slip=("dney-hosts = a", "deny-hosts"))
def test_no_suggestion_is_the_opposite_of_what_was_typed(run, save, line, guess):
    save("larder.conf", line)
    done = run("check")
    assert done.returncode == 2
    assert re.findall(r"did you mean (.*)\?", done.stderr) == ([guess] if guess else [])


@pytest.mark.parametrize("line", [
    "http_access deny all", "acl lan src fc00::/7", "http_port 127.0.0.1:3128", "http_port = 3128",
    "cache_peer up.test parent 3128 0 login=me:hunter2", "cache_dir ufs /var/spool 100 16 256",
    "[rule a]\nrefresh_pattern . 0 20% 4320"])
def test_a_line_of_squid_conf_gets_a_pointer(run, save, line):
    save("larder.conf", line)
    done = run("check")
    assert done.returncode == 2 and "from-squid.md" in done.stderr and "hunter2" not in done.stderr


def test_a_line_without_its_sign_does_not_show_a_password(run, save):
    save("larder.conf", "parent http://me:hunter2@up.test:3128")
    assert run("check").stderr == (
        'larder.conf:1: the line that starts with "parent" is not of the form key = value\n')


@cases("typed, quoted",
       letters=("Москва é 東京".encode(), "Москва é 東京"),
       long=(("я" * 99).encode(), "я" * 59 + "..."),
       controls=("é\x1b\x9b".encode(), r"é\x1b\xc2\x9b"),
       invisible=("é\u200b\u202e".encode(), r"é\xe2\x80\x8b\xe2\x80\xae"),
       invalid=(b"\xc3\xa9\xe9 \xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xd0",
                r"é\xe9 \xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xd0"))
def test_a_wrong_value_is_shown_as_typed_where_that_is_safe(run, tmp_path, typed, quoted):
    (tmp_path / "larder.conf").write_bytes(b"offline = " + typed)
    assert run("check").stderr == f'larder.conf:1: offline: "{quoted}" is neither yes nor no\n'


def test_sizes_may_be_written_as_for_kubernetes(run):
    settings = shown(run("check", "--show", "--cache-size", "2Gi", "--max-object-size", "0.5GiB",
                         "--min-upload-rate", "1Ki"))
    assert settings.items() >= {"cache-size": "2G", "max-object-size": "512M",
                                "min-upload-rate": "1K"}.items()


def test_a_flag_beats_the_environment_which_beats_the_file(run, save):
    save("larder.conf", "name = file\nthreads = 5\ncache-size = 5G\nconnect-ports = 1\n")
    settings = shown(run("check", "--show", "--threads=7", "--offline", "--access-log", "-",
                         "--connect-ports", "22", "--connect-ports", "8000-8009, 23",
                         environment={"LARDER_THREADS": "6", "LARDER_NAME": "variable"}))
    assert settings.items() >= {"name": "variable", "threads": "7", "cache-size": "5G",
                                "offline": "yes", "connect-ports": "22-23, 8000-8009"}.items()


@pytest.mark.parametrize("manner", SAVED_AS)
def test_files_work_however_they_were_saved(run, save, manner):
    def result(rewrite):
        save("larder.conf", rewrite(CLEAN + "http-ports = @ports\n").replace("@PORTS", "@ports"))
        save("list", rewrite("0.0.0.0 a.test\n.b.test\n"))
        save("ports", rewrite("81\n90-99\n"))
        return shown(run("check", "--show"))

    clean = result(str)
    assert clean["http-ports"] == "81, 90-99"
    assert result(SAVED_AS[manner]) == clean


def test_utf_16_is_named_as_the_cause(run, save):
    save("larder.conf", CLEAN, "utf-16")
    done = run("check")
    assert done.returncode == 2
    assert re.match("larder.conf: .*UTF-16.*save it as plain UTF-8", done.stderr)


def test_an_oversized_file_is_refused(run, save):
    save("larder.conf", "#" * (16 << 20) + "\n")
    done = run("check")
    assert (done.returncode, done.stderr) == (2, "larder.conf: cannot be read: File too large\n")


def test_the_sample_with_its_comments_removed_gives_the_defaults(run, save):
    defaults = shown(run("check", "--show"))
    sample, count = re.subn(r"(?m)^#(?=[a-z])", "", (ROOT / "conf/larder.conf").read_text())
    save("larder.conf", sample)
    assert shown(run("check", "--show")) == defaults
    assert count == len(re.findall(r"(?m)^  --[a-z]", run("--help").stdout)) > 20


def test_the_example_in_the_manual_is_valid(run, save):
    save("larder.conf", re.search(r"(?s)```ini\n(.*?)```",
                                  (ROOT / "docs/configuration.md").read_text())[1])
    save("blocklist.txt", "0.0.0.0 ads.test\n")
    assert shown(run("check", "--show"))["cache-size"] == "200G"


def test_an_admin_port_off_loopback_needs_a_token_which_is_never_shown(run, save):
    refused = run("check", "--admin-listen", "0.0.0.0:3129")
    assert refused.returncode == 2 and "admin-token-file" in refused.stderr
    save("token", "s3cret\n")
    done = run("check", "--show", "--admin-listen", "0.0.0.0:3129", "--admin-token-file", "token")
    assert shown(done)["admin-token-file"] == "token"
    assert "s3cret" not in done.stdout

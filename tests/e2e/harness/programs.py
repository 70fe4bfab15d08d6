"""Real clients, set up so that they reach nothing but the proxy."""

import os
import pathlib
import shutil
import ssl
import subprocess

from .waiting import PATIENCE


def locate(program: str, package: str = "") -> str:
    path = shutil.which(program)
    assert path, f"{program} is missing; on Debian, install the package {package or program}"
    return path


def _run(program: str, *arguments: str, timeout: float = PATIENCE, **environment: str) -> str:
    done = subprocess.run([locate(program), *arguments], capture_output=True, timeout=timeout,
                          env={"PATH": os.environ["PATH"], **environment})
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode("latin-1")


def curl(proxy: str, *arguments: str) -> str:
    """What curl prints; it must succeed."""
    return _run("curl", "--disable", "--silent", "--show-error", "--proxy", proxy, *arguments)


def chromium_flags(profile: pathlib.Path) -> list[str]:
    """For a browser to which rebound.test is 127.0.0.1, and no other name exists."""
    return [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]


def htpasswd(name: str, password: str, scheme: str) -> str:
    """A line for a file of users. The scheme is one of htpasswd's flags."""
    locate("htpasswd", "apache2-utils")
    return _run("htpasswd", "-nb", scheme, name, password).strip() + "\n"


def openssl(*arguments: object) -> str:
    """What openssl prints; it must succeed."""
    return _run("openssl", *map(str, arguments))


def chromium(proxy: str, url: str, profile: pathlib.Path, trusted: str = "") -> str:
    """The document after it has loaded. The browser resolves no name itself, but it asks the proxy
    for its maker's hosts, so give that proxy only the ports of the test's own origins. It verifies
    certificates only if it is given a `trusted` root."""
    if trusted:
        (store := profile / ".pki/nssdb").mkdir(parents=True)
        (store / "root.pem").write_text(trusted)
        locate("certutil", "libnss3-tools")
        _run("certutil", "-d", f"sql:{store}", "-A", "-t", "C,,", "-n", "root",
             "-i", str(store / "root.pem"))
    return _run("chromium", *chromium_flags(profile), f"--proxy-server={proxy}",
                "--proxy-bypass-list=<-loopback>",
                *([] if trusted else ["--ignore-certificate-errors"]),
                "--dump-dom", url, timeout=4 * PATIENCE, HOME=str(profile))


def self_signed(folder: pathlib.Path) -> tuple[ssl.SSLContext, pathlib.Path]:
    """A server's context for origin.test, and the certificate that clients must trust."""
    certificate, key = folder / "origin.pem", folder / "origin.key"
    _run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-days", "1", "-subj", "/CN=origin.test",
         "-addext", "subjectAltName=DNS:origin.test", "-out", str(certificate), "-keyout", str(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate

"""Checks that includes run one way: between folders as docs/architecture.md lays them out, and
between modules (a source with its header), where none may lead back to itself."""

import graphlib
import pathlib
import re
import sys

TOP = pathlib.Path(__file__).resolve().parents[2]
MAY_USE = {
    "core": [],
    "http": ["core"],
    "conf": ["core"],
    "dns": ["core"],
    "cache": ["core", "http"],
    "proxy": ["core", "http", "conf", "dns", "cache"],
}
# Within proxy/, each may use those before it. The last is main.c.
PROXY_ORDER = ["wire", "access", "tls", "upstream", "tunnel", "client", "admin", "server", "cli",
               "main.c"]


def _module(path: pathlib.PurePath) -> str:
    """NAME_parts.h is NAME's private header."""
    return str(path.with_suffix("")).removesuffix("_parts")


def _is_allowed(source: pathlib.PurePath, header: pathlib.PurePath) -> bool:
    if source.parts[0] != header.parts[0]:
        return header.parts[0] in MAY_USE[source.parts[0]]
    if source.parts[0] != "proxy":
        return True
    return PROXY_ORDER.index(header.parts[1]) <= PROXY_ORDER.index(source.parts[1])


def faults_in(top: pathlib.Path) -> list[str]:
    faults = []
    uses: dict[str, set[str]] = {}
    for path in sorted(path for folder in MAY_USE for path in (top / folder).rglob("*.[ch]")):
        source = path.relative_to(top)
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            header = pathlib.PurePath(name)
            if not _is_allowed(source, header):
                faults.append(f"{source} may not include {header}")
            if _module(header) != _module(source):
                uses.setdefault(_module(source), set()).add(_module(header))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        faults.append("includes run in a circle: " + " -> ".join(cycle.args[1][::-1]))
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(faults_in(TOP)) or 0)

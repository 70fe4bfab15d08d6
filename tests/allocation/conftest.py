"""These tests need the Larder that is linked with failing.c: "make allocation" runs them."""

import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent / "e2e"))


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true",
                     help="start a new Larder for each failure, and try each one of start-up")

"""Lets every test import the helpers in tests/accept, and those in its own folder; adds --thin."""

import os
import sys
from collections import defaultdict
from pathlib import Path

TESTS = Path(__file__).parent
sys.path[:0] = [str(TESTS / folder) for folder in ("accept", "oracle", "screen")]
# Absolute, because screen tests start the program in a folder of their own.
os.environ["MANTISSA"] = os.path.abspath(os.environ.get("MANTISSA", TESTS.parent / "build/mantissa"))


def pytest_addoption(parser):
    parser.addoption("--thin", type=int, default=1, metavar="N", help="of a test with over 200 cases, run every Nth")


def pytest_collection_modifyitems(config, items):
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    step = config.getoption("--thin")
    items[:] = [item for group in cases.values() for item in (group[::step] if len(group) > 200 else group)]

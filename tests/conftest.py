"""Lets every test import the helpers in tests/accept, and those in its own folder."""

import os
import sys
from pathlib import Path

TESTS = Path(__file__).parent
sys.path[:0] = [str(TESTS / folder) for folder in ("accept", "oracle", "screen")]
# Absolute, because screen tests start the program in a folder of their own.
os.environ["MANTISSA"] = os.path.abspath(os.environ.get("MANTISSA", TESTS.parent / "build/mantissa"))

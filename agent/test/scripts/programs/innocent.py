"""Imports a large package for a long time, and says so when it is half way through."""

import importlib
import sys
from pathlib import Path

packages = Path(sys.argv[1], "site-packages")
packages.mkdir()
(packages / "large.py").write_text("""
import time
tables = [bytes(8 << 20)]
for turn in range(300):
    tables.append(b"t" * 100_000)
    time.sleep(0.1)
    if turn == 160:
        print("half way", flush=True)
""")
sys.path.append(str(packages))
importlib.import_module("large")

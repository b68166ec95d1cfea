"""Runs the benchmarks: each module here that has a `run()` which yields figures."""

import os
import platform
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from tests.bench.measuring import SEED

names = [path.stem for path in sorted(Path(__file__).parent.glob("bench_*.py"))]
chosen = [f"bench_{name}" for name in sys.argv[1:]] or names
if unknown := set(chosen) - set(names):
    sys.exit(f"There is no {', '.join(unknown)}. There are: {', '.join(names)}.")

print(
    f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, seed {SEED}"
)
missed, broken = 0, []
for name in chosen:
    module, began = import_module(f"tests.bench.{name}"), time.monotonic()
    print(f"\n{module.__doc__.splitlines()[0]}", flush=True)
    try:
        for figure in module.run():
            print(f"  {figure}", flush=True)
            missed += figure.is_met is False
    except Exception:
        # The others take too long to be lost with it.
        traceback.print_exc()
        broken.append(name)
    print(f"  (This took {time.monotonic() - began:.0f} s.)")
print(f"\nTargets missed: {missed}")
sys.exit(f"Broken: {', '.join(broken)}" if broken else bool(missed))

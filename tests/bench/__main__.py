"""Runs the benchmarks: each module here that has a `run()` which yields figures."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path

names = [path.stem for path in sorted(Path(__file__).parent.glob("bench_*.py"))]
chosen = [f"bench_{name}" for name in sys.argv[1:]] or names
if unknown := set(chosen) - set(names):
    sys.exit(f"There is no {', '.join(unknown)}. There are: {', '.join(names)}.")

print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
missed = 0
for name in chosen:
    module = import_module(f"tests.bench.{name}")
    print(f"\n{module.__doc__.splitlines()[0]}")
    for figure in module.run():
        print(f"  {figure}", flush=True)
        missed += figure.is_met is False
print(f"\nTargets missed: {missed}")
sys.exit(bool(missed))

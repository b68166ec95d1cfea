"""What the benchmarks share: a figure, and the cost of a whole process."""

import os
import subprocess
import sys
from dataclasses import dataclass

# Another seed gives inputs that nobody has tuned to.
SEED = int(os.environ.get("BENCH_SEED", "1"))

# A child inherits its parent's peak memory, so a small process stands in between.
_MEASURE = """
import os, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
cpu = usage.ru_utime + usage.ru_stime
print(time.perf_counter() - began, cpu, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self):
        """None when it has no target."""
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least

    def __str__(self):
        text = f"{self.name:<66} {self.value:>10,.2f} {self.unit:<6}"
        if self.is_met is None:
            return text.rstrip()
        target = (
            f"at most {self.at_most:,g}"
            if self.at_least is None
            else f"at least {self.at_least:,g}"
        )
        return f"{text} {target}: {'met' if self.is_met else 'MISSED'}"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def cost_of(command, statuses=(0,)):
    """The wall time, CPU time and peak memory of a command, from its start to its end."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
    )
    seconds, cpu, peak, status = map(float, done.stdout.split())
    assert status in statuses, done.stderr
    return Cost(seconds, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))

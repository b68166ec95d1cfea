"""`python -m tests.guard COMMAND...` runs a command that must keep to loopback."""

import subprocess
import sys

from tests.guard.switch import guard

with guard() as refusals:
    status = subprocess.call(sys.argv[1:])
    refused = refusals()
sys.exit(f"The guard refused to:\n{refused}" if refused else status)

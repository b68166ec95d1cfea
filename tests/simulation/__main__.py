"""Runs simulated offices, one seed after another. A failure prints its seed."""

import argparse
import logging
import sys
import tempfile
import time
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

from tests.simulation.office import OTHER_KINDS, Office

DAYS_PER_OFFICE = 10


def one_office(seed):
    # Four offices in ten have one of the other kinds of payroll.
    kind = dict(zip((2, 4, 6, 8), OTHER_KINDS, strict=True)).get(seed % 10, "")
    office = Office(seed, DAYS_PER_OFFICE, kind=kind)
    try:
        return office.run().tally, None
    except Exception as error:
        folder = Path(tempfile.mkdtemp(prefix=f"punchlog-seed-{seed}-"))
        office.leave_evidence(folder)
        return office.tally, (
            f"FAILED: seed {seed}: {error!r}\n"
            f'  again:   make soak SOAK="--seed {seed} --days {DAYS_PER_OFFICE}"\n'
            f"  explain: punchlog replay {folder} --check --timeline; and {folder / 'story.txt'}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--days", type=int, default=1000, help="office-days in all")
    parser.add_argument("--seconds", type=float, help="start no office after this long")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    seeds = range(options.seed, options.seed - (-options.days // DAYS_PER_OFFICE))
    began, tally, offices, failures = time.monotonic(), Counter(), 0, 0
    with Pool(options.jobs) as pool:
        for its_tally, failure in pool.imap(one_office, seeds):
            tally += its_tally
            offices += 1
            if failure:
                failures += 1
                print(failure, flush=True)
            if options.seconds and time.monotonic() - began > options.seconds:
                break
    print(", ".join(f"{name} {number:,}" for name, number in sorted(tally.items())))
    for name in sorted(name for name in tally if name.endswith(("clock, read", "clock, pushing"))):
        right = tally[f"{name}, right unaided"]
        print(
            f"{name}: {right:,} of {tally[name]:,} right with no person: {right / tally[name]:.1%}"
        )
    seconds = time.monotonic() - began
    print(f"{offices * DAYS_PER_OFFICE:,} office-days from seed {options.seed} in {seconds:.0f} s")
    print(f"offices: {offices - failures} passed, {failures} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

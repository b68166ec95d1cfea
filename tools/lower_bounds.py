"""Prints each of punchlog's dependencies pinned at its lower bound, for `make test-oldest`."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def at_lower_bound(dependency: str) -> str:
    """Pins a dependency at the oldest version that it allows, and keeps its marker."""
    requirement = Requirement(dependency)
    bounds = [each.version for each in requirement.specifier if each.operator in (">=", "==")]
    if len(bounds) != 1:
        raise SystemExit(f"Give {requirement.name} one lower bound (>=) in pyproject.toml.")
    requirement.specifier = SpecifierSet(f"=={bounds[0]}")
    return str(requirement)


if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["sql"]
    print(*map(at_lower_bound, needed), sep="\n")

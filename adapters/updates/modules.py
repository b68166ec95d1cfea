"""Two versions of punchlog in one process. A module goes on working after it is forgotten."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType


def forget_punchlog() -> dict[str, ModuleType]:
    """The next import of any part of it goes by `sys.path` again."""
    names = [name for name in sys.modules if name.partition(".")[0] == "punchlog"]
    return {name: sys.modules.pop(name) for name in names}


def import_from(folder: Path, name: str) -> ModuleType:
    """Another version's module, leaving this version's as they were."""
    ours = forget_punchlog()
    sys.path.insert(0, str(folder))
    try:
        return import_module(name)
    finally:
        sys.path.remove(str(folder))
        forget_punchlog()
        sys.modules.update(ours)

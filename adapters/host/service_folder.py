"""The installed service's data folder, which is for SYSTEM and Administrators, or root, alone."""

import os
import secrets
import sys
from collections.abc import Callable
from pathlib import Path

from punchlog.adapters.host.descriptor import Act
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.host.trust import distrust, distrust_one
from punchlog.events.failures import UsageError

_SECRETS = ("punchlog.toml", "identity.key", "sealed")
_OURS = (*_SECRETS, "logs", "run")


def usual_root() -> Path:
    if sys.platform == "linux":
        return Path("/var/lib/punchlog")
    import platformdirs

    return platformdirs.site_data_path("punchlog", appauthor=False).parent.resolve() / "punchlog"


def check_service_folder(root: Path) -> DataFolder:
    """For each start. Refuse a folder that others could change, and close one they can read."""
    if not os.path.lexists(root):
        _make(root)
    if why := _distrust_all(root):
        raise UsageError(_refusal(why))
    if sys.platform == "win32":
        # Any user of the PC can unseal the key, so being able to read it is enough.
        for path in (root, *(root / name for name in _SECRETS)):
            if path.exists() and distrust_one(path, Act.READ, or_us=True):
                _restrict(path)
    return DataFolder(root.resolve())


def claim_service_folder(root: Path, *, sets_aside: bool, accepts: bool) -> list[str]:
    """Make the folder, or close the one that is there. Returns warnings.

    On Windows any user can make a folder or a junction under ProgramData before we do. One that
    is not to be trusted is refused, unless we may set it aside, or a person accepts it as it is.
    """
    warnings = []
    if os.path.lexists(root) and (why := _distrust_all(root)):
        if accepts:
            _check_is_ours(root)
            # Links are looked for first, or a refusal would leave the folder looking sound.
            _visit(root, lambda path: None)
            _visit(root, _restrict)
        elif sets_aside:
            aside = root.rename(root.with_name(f"{root.name}-untrusted-{secrets.token_hex(4)}"))
            warnings.append(
                f"{why} So it was moved to {aside}, and the service starts with an empty folder. "
                f'If it is yours: punchlog service install --copy-from "{aside}"'
            )
        else:
            raise UsageError(_refusal(why))
    check_service_folder(root)
    _check_is_ours(root)
    _restrict(root)
    return warnings


def _distrust_all(root: Path) -> str:
    paths = [root, *(root / name for name in _OURS if os.path.lexists(root / name))]
    return next(filter(None, (distrust(path, or_us=True) for path in paths)), "")


def _refusal(why: str) -> str:
    return (
        f"{why} So the service cannot trust its data folder. Check the settings in it, then run "
        "`punchlog service install --accept-folder`, or choose another with --data."
    )


def _check_is_ours(root: Path) -> None:
    """A slip in --data must not lock people out of their own files."""
    names = {path.name for path in root.iterdir()} - {"lost+found"}
    if names and names.isdisjoint(("punchlog.toml", "identity.key", "run")):
        raise UsageError(f"{root} holds other files. Give the service a folder of its own.")


def _visit(path: Path, change: Callable[[Path], None]) -> None:
    """From the top down, so that nothing can be changed behind us."""
    if path.resolve() != path or (path.is_file() and path.stat().st_nlink > 1):
        raise UsageError(f"{path} is a link to another place. Remove it, and try again.")
    change(path)
    for child in path.iterdir() if path.is_dir() else ():
        _visit(child, change)


if sys.platform == "win32":
    from punchlog.adapters.host.windows_security import make_private
    from punchlog.adapters.host.windows_security import restrict as _restrict

    def _make(root: Path) -> None:
        SystemDisk().make_folder(root.parent)
        make_private(root)

else:

    def _make(root: Path) -> None:
        SystemDisk().make_folder(root)

    def _restrict(path: Path) -> None:
        os.chown(path, os.geteuid(), os.getegid())
        path.chmod(0o700 if path.is_dir() else 0o600)

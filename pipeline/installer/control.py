"""Installs, starts, stops and removes our service, for the command and the installer alike."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from punchlog.adapters.data_folder.ipc import running_service
from punchlog.adapters.data_folder.layout import AS_ADMINISTRATOR, DataFolder, own_root, protect
from punchlog.adapters.data_folder.service_folder import (
    check_service_folder,
    claim_service_folder,
    usual_root,
)
from punchlog.adapters.os import firewall
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.os.services import (
    SERVICE_NAME,
    Definition,
    ServiceError,
    Services,
    ServiceState,
)
from punchlog.adapters.os.services.base import START_SECONDS
from punchlog.adapters.os.trust import distrust, is_administrator
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.ports import Disk
from punchlog.events.words import count
from punchlog.pipeline.actions.submit import try_lock, writer_lock
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.runtime.settings import load_settings


def require_administrator() -> None:
    if not is_administrator():
        raise UsageError(f"Only an administrator can do that. {AS_ADMINISTRATOR}")


def distrust_program() -> str:
    """Returns why this program's files are unsafe to run as a service, or "" if they are safe.

    Whoever can change the service's code can do anything on the PC.
    """
    code = (sys.executable, sys.prefix, sys.base_prefix, msgspec.__file__, __file__)
    return next(filter(None, (distrust(Path(path), trusts_own_account=True) for path in code)), "")


def install(
    services: Services,
    data: Path | None = None,
    *,
    copy_from: Path | None = None,
    accepts_folder: bool = False,
) -> Result:
    """Installs and starts the service. It is safe to repeat.

    The data folder is `data`, else the service's present one, else the usual one.
    """
    if why := distrust_program():
        place = "Program Files" if os.name == "nt" else "/opt/punchlog"
        raise UsageError(
            f"{why} The service would run that code with full rights. Install Python and "
            f"punchlog where only administrators can write, such as {place}."
        )
    before = services.installed()
    # A link in the path's last part is not followed, as anyone may have put it there.
    data = data and data.expanduser().absolute()
    root = data.parent.resolve() / data.name if data else before.data if before else usual_root()
    warnings = claim_service_folder(root, sets_aside=not (data or before), accepts=accepts_folder)
    folder, disk = check_service_folder(root), SystemDisk()
    services.stop(SERVICE_NAME)
    try:
        if copy_from:
            _copy(DataFolder(copy_from), folder, disk)
        protect(folder, disk)
        services.install(Definition(_python(), root))
    except (PunchlogError, OSError):
        if before:
            with suppress(PunchlogError):
                services.start(SERVICE_NAME)
        raise
    start(services)
    if not copy_from:
        earlier = [before.data] if before else _own_roots()
        warnings += [_left_behind(each) for each in earlier if each != root and _is_in_use(each)]
    line = f"The service is running, and starts with the PC. Its data is in {root}."
    return Result(lines=[line], warnings=warnings)


def start(services: Services, seconds: float = START_SECONDS) -> Result:
    """Starts the service and waits until it is ready, which on Windows is later than "running"."""
    if not (service := services.installed()):
        raise ServiceError("The service is not installed. Run `punchlog service install`.")
    # Anything that would stop the service is checked here first, where a person sees the error.
    folder = check_service_folder(service.data)
    if services.state(SERVICE_NAME) is not ServiceState.RUNNING:
        if running_service(folder):
            raise ServiceError(f"`punchlog run` is at work on {folder.root}. Stop that first.")
        load_settings(folder, SystemDisk())
    deadline = time.monotonic() + seconds
    try:
        services.start(SERVICE_NAME, seconds)
        while not running_service(folder):
            if services.state(SERVICE_NAME) is ServiceState.STOPPED:
                raise ServiceError("The service stopped as soon as it started.")
            if time.monotonic() > deadline:
                raise ServiceError(f"The service was not ready within {seconds:g} seconds.")
            time.sleep(services.poll_seconds)
    except ServiceError as error:
        system = "Event Viewer, under Application" if os.name == "nt" else "the system's log"
        where = f"{folder.root / 'diagnostics'}, or else {system}"
        raise ServiceError(f"{error} For the cause, see {where}.") from error
    return Result(lines=["The service is running."])


def stop(services: Services) -> Result:
    before = services.stop(SERVICE_NAME)
    if before is ServiceState.NOT_INSTALLED:
        raise ServiceError("The service is not installed.")
    state = "was not running" if before is ServiceState.STOPPED else "has stopped"
    return Result(lines=[f"The service {state}. It starts again with the PC."])


@contextmanager
def stopped(services: Services, root: Path, problems: list[str]) -> Iterator[None]:
    """Stops the service meanwhile, if it runs on this folder. A failure to start is a problem."""
    if not (
        services.is_installed_for(root) and services.state(SERVICE_NAME) is ServiceState.RUNNING
    ):
        yield
        return
    services.stop(SERVICE_NAME)
    try:
        yield
    finally:
        try:
            start(services)
        except PunchlogError as error:
            problems.append(f"The service did not start again. {error}")


def uninstall(services: Services) -> Result:
    """Removes the service and its firewall rules, and leaves the data folder as it is."""
    service = services.installed()
    services.stop(SERVICE_NAME)
    services.uninstall()
    # A firewall that is off has no rules to remove.
    with suppress(PunchlogError):
        firewall.withdraw()
    if not service:
        return Result(lines=["The service was not installed."])
    line = f"The service is removed. Its logs, settings and key stay in {service.data}."
    return Result(lines=[line], warnings=undelivered(service.data))


def undelivered(root: Path) -> list[str]:
    """Returns a warning if the data folder has queued, held or parked punches."""
    try:
        ledgers = [each.state.ledger for each in ReadOnlyStore(DataFolder(root)).replicas(None)]
    except (PunchlogError, OSError) as error:
        return [f"Some punches may not be delivered, as the logs cannot be read: {error}"]
    states = ("queued", "held", "parked")
    counts = {state: sum(getattr(each, state).count for each in ledgers) for state in states}
    if not (total := sum(counts.values())):
        return []
    parts = ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)
    return [
        f"Not delivered to payroll: {count(total)} ({parts}). Nothing is lost from {root}, "
        "but nothing is sent until punchlog runs on that folder again."
    ]


def _python() -> Path:
    """Returns the interpreter for the service.

    The installer runs pythonw.exe, but the firewall's rules name one program, which is python.exe.
    """
    python = Path(sys.executable)
    return python.with_name("python.exe") if sys.platform == "win32" else python


def _copy(source: DataFolder, target: DataFolder, disk: Disk) -> None:
    if not _is_in_use(source.root):
        raise UsageError(f"{source.root} is not a punchlog data folder.")
    draft = target.run / "copy"
    if target.settings.exists() or target.sealed("").exists() or target.serials(disk):
        raise UsageError(f"{target.root} has settings or punches of its own. Nothing was copied.")
    lock = writer_lock(source)
    if source.run.exists() and not try_lock(lock):
        raise UsageError(f"punchlog is running on {source.root}. Stop that first.")
    try:
        _copy_tree(source.root, draft, disk)
        # An idle service has begun a log of its own, which must not mix with the copy's.
        for idle in (target.logs, target.cache):
            shutil.rmtree(idle, ignore_errors=True)
        # In name order the logs move before the settings, so no machine is ever without its log.
        for path in sorted(draft.iterdir()):
            disk.replace(path, target.root / path.name)
        disk.sync_folder(target.root)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()


def _copy_tree(source: Path, target: Path, disk: Disk) -> None:
    """Copies only the files' bytes, so the copy has the service's permissions, not the user's."""
    disk.make_folder(target)
    for path in source.iterdir():
        if path.name in ("run", "cache", "diagnostics"):
            continue
        if path.resolve() != source.resolve() / path.name:
            raise UsageError(f"{path} is a link to another place. Remove it, and try again.")
        if path.is_dir():
            _copy_tree(path, target / path.name, disk)
        else:
            disk.write(target / path.name, 0, disk.read(path), sync=True)
    disk.sync_folder(target)


def _own_roots() -> list[Path]:
    """Returns where `punchlog run` keeps this user's data, and that of the user who ran sudo."""
    roots = [own_root()]
    if user := os.environ.get("SUDO_USER"):
        with suppress(ValueError, RuntimeError):
            roots.append(Path(f"~{user}").expanduser() / roots[0].relative_to(Path.home()))
    return list(dict.fromkeys(roots))


def _is_in_use(root: Path) -> bool:
    return DataFolder(root).settings.exists() or DataFolder(root).logs.exists()


def _left_behind(root: Path) -> str:
    return (
        f"The service does not use the machines and punches in {root}, and commands now need "
        f'--data for those. To carry on with them: punchlog service install --copy-from "{root}"'
    )

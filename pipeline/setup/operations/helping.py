"""The doctor, the file for support, the proxy, and whether punchlog goes on after this window."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from punchlog.adapters.host.clock import SystemClock
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.network.proxy import load_proxy, parse_proxy, save_proxy
from punchlog.events.clock import DAY
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.doctor.requests import ApplyProxy, Diagnose
from punchlog.pipeline.setup.window import Window, offered, to_save
from punchlog.pipeline.setup.wording import Said, advised
from punchlog.stages.decisions.waiting import Selection

# The file has to fit in an email, however old the office.
SUPPORT_DAYS = 90


@offered
def diagnose(window: Window) -> Result:
    from punchlog.pipeline.doctor.consult import consult

    checks = consult(window.folder, Diagnose(by=window.by)).data["checks"]
    # That the service runs is no comfort when it is only this window's.
    if window.keeper.reader() == "window":
        checks = [each for each in checks if (each["topic"], each["level"]) != ("service", "ok")]
    try:
        is_paired = window.is_paired
    except (PunchlogError, OSError):
        # One of the checks says why.
        is_paired = True
    levels: dict[str, list[Said]] = {"problem": [], "note": [], "ok": []}
    for check in checks:
        levels[check["level"]].append(advised(check, is_paired=is_paired))
    return Result(data=levels)


@offered
def support_file(window: Window) -> Result:
    from punchlog.pipeline.evidence.export import export

    now = SystemClock().utc()
    recent = Selection(first_day=f"{now - SUPPORT_DAYS * DAY:%Y-%m-%d}")
    with TemporaryDirectory(dir=window.folder.run) as scratch:
        out = Path(scratch, f"punchlog-support-{now:%Y-%m-%d}.zip")
        export(window.folder, out, recent, anonymise=True, by=window.by, now=now)
        line = (
            f"Send this file to support. It covers the last {SUPPORT_DAYS} days, "
            "and holds no names, staff numbers or passwords."
        )
        return Result([line], data=to_save(out.name, out.read_bytes()))


@offered
def proxy(window: Window) -> Result:
    if not (saved := load_proxy(window.folder, SystemDisk()).proxy):
        return Result(data={"address": "", "username": "", "has_password": False})
    shown = {"address": saved.address, "username": saved.username}
    return Result(data=shown | {"has_password": bool(saved.password)})


@offered
def set_proxy(window: Window, address: str, username: str, password: str) -> Result:
    """No address means none. A saved password is kept only for the same proxy and user."""
    folder, disk = window.folder, SystemDisk()
    chosen = parse_proxy(address, username, password) if address.strip() else None
    try:
        old = load_proxy(folder, disk).proxy
    except UsageError:
        old = None
    if chosen and old:
        is_same = (chosen.address, chosen.username) == (old.address, old.username)
        kept = old.password if is_same else ""
        chosen = replace(chosen, password=password or kept, bypass=old.bypass)
    save_proxy(folder, disk, chosen, window.by)
    line = f"The proxy is {chosen.address}." if chosen else "No proxy is used."
    return replace(window.ask(ApplyProxy()), lines=[line])


@offered
def keep_running(window: Window) -> Result:
    return window.keeper.keep_running()

"""What we tell one machine besides OK: its options, the time, and our commands. Pure."""

from datetime import datetime
from zoneinfo import ZoneInfo

from punchlog.adapters.machines.adms import options
from punchlog.adapters.machines.adms.commands import Commands, Wish
from punchlog.adapters.machines.adms.messages import Call
from punchlog.adapters.machines.zkteco.times import pack_time
from punchlog.events.settings import Machine

_CHINESE = "83"
_UNMET_ADVICE: dict[Wish, str] = {
    "handshake": "Its zone's offset has changed, and it has not taken the new one. Restart it.",
    "users": "It did not answer a request for its users.",
    "older": "It did not answer a request for older punches. Import its USB export.",
}


class Session:
    """It lasts while the relay runs. `now` is None when our own time is evidently wrong."""

    def __init__(self, now: datetime | None) -> None:
        # Ids differ from the last run's, whose results may still arrive.
        self.commands = Commands(last_id=int(now.timestamp()) % 10**8 if now else 0)
        self.encoding = "utf-8"
        # Minutes east of UTC: what it was last told, and what we last asked it to come and fetch.
        self._offset_told: int | None = None
        self._offset_offered: int | None = None

    def handshake(self, machine: Machine, call: Call, now: datetime | None) -> str:
        self.encoding = "gb18030" if call.query.get("language") == _CHINESE else "utf-8"
        self.commands.is_access = call.is_access
        self.commands.handshake_done()
        if call.is_access:
            return "OK"
        self._offset_told = self._offset_offered = options.offset_minutes(machine.zone, now)
        return options.attendance_options(call.serial, self._offset_told)

    def time(self, machine: Machine, call: Call, now: datetime) -> str:
        wall = now.astimezone(ZoneInfo(machine.zone))
        if call.page != "rtdata":
            return f"Time={wall.isoformat(timespec='seconds')}"
        self._offset_told = self._offset_offered = options.offset_minutes(machine.zone, now)
        return f"DateTime={pack_time(now)},ServerTZ={wall:%z}"

    def offer_new_offset(self, machine: Machine, now: datetime | None) -> None:
        """Also at the first poll after a restart: clocks change at weekends, with the PC off."""
        if now and (offset := options.offset_minutes(machine.zone, now)) != self._offset_offered:
            self._offset_offered = offset
            self.commands.add("handshake")

    def advice_on(self, unmet: list[Wish]) -> list[str]:
        has_old_offset = self._offset_told not in (None, self._offset_offered)
        return [_UNMET_ADVICE[wish] for wish in unmet if wish != "handshake" or has_old_offset]

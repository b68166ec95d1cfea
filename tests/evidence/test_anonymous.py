"""An anonymised export holds nobody, and still replays."""

import msgspec
import pytest
from msgspec import inspect

from punchlog.events import facts
from punchlog.events.catalogue import EVENT_TYPES
from punchlog.events.failures import PunchlogError
from punchlog.events.punch import Punch, RawRecord
from punchlog.pipeline.evidence.verify import verify
from punchlog.stages.views.anonymous import TREATMENTS, Anonymiser
from tests.evidence.story import PRIVATE, SERIAL, exported, files_of, replayed, rows_of

RANGES = [("", ""), ("2026-03-03", "2026-03-03"), ("2026-03-05", "")]


def structs_in(kind):
    if isinstance(kind, inspect.StructType):
        yield kind.cls
        kind = [field.type for field in kind.fields]
    elif isinstance(kind, inspect.Type):
        kind = msgspec.structs.astuple(kind)
    if isinstance(kind, list | tuple):
        for each in kind:
            yield from structs_in(each)


def test_every_field_of_every_event_has_its_treatment():
    """Add yours to TREATMENTS. Keep it only if it can never hold a person or an address."""
    kinds = set(structs_in(inspect.multi_type_info(EVENT_TYPES)))
    kinds = {kind for kind in kinds if kind in EVENT_TYPES or kind.__module__ == facts.__name__} | {
        Punch,
        RawRecord,
    }
    assert {kind: set(kind.__struct_fields__) for kind in kinds} == {
        kind: set(fields) for kind, fields in TREATMENTS.items()
    }


@pytest.mark.parametrize("lacks", ["the event", "a field"])
def test_what_has_no_treatment_stops_the_export(root, out, monkeypatch, lacks):
    if lacks == "the event":
        monkeypatch.delitem(TREATMENTS, facts.FileImported)
    else:
        monkeypatch.delitem(TREATMENTS[facts.FileImported], "name")
    with pytest.raises(PunchlogError, match="cannot anonymise FileImported"):
        exported(root, out, anonymise=True)
    assert not list(out.parent.iterdir())


def test_a_setting_that_is_not_known_to_be_harmless_is_removed():
    event = facts.PcConfigured("1", "csv a.csv", {"owner": "A Person", "relays": {"adms_port": 1}})
    assert Anonymiser(b"key")(event).settings == {"owner": "(removed)", "relays": {"adms_port": 1}}


@pytest.mark.parametrize("days", RANGES)
def test_nothing_private_is_left_and_the_counts_are_the_same(root, out, days):
    rows, states = rows_of(exported(root, out)), replayed(root)
    plain = b"".join(files_of(out).values()).decode("latin-1")
    assert [text for text in PRIVATE if text not in plain] == []
    sums = [line.sum for _, lines, _ in states.values() for line in lines]

    before, plain_rows = replayed(exported(root, out, *days)), rows_of(out)
    after = replayed(exported(root, out, *days, anonymise=True))
    everything = b"".join(files_of(out).values()).decode("latin-1")
    private = (*PRIVATE, *sums, *(row["id"] for row in rows))
    assert [text for text in private if text in everything] == []

    for serial, (state, lines, _) in before.items():
        new_state, new_lines, gaps = after[serial]
        assert not gaps
        assert new_state.ledger.counts() == state.ledger.counts()
        assert new_state.ledger.unreadable == state.ledger.unreadable
        assert new_state.activity == state.activity
        assert [(x.n, x.at, x.write) for x in new_lines] == [(x.n, x.at, x.write) for x in lines]
    pairs = {(a["staff"], b["staff"]) for a, b in zip(plain_rows, rows_of(out), strict=True)}
    assert len(pairs) == len(dict(pairs)) == len({alias for _, alias in pairs})
    assert all(alias.startswith("staff-") for _, alias in pairs)


def test_two_exports_share_no_alias_and_neither_is_signed_by_the_pc(root, out):
    pc = verify(exported(root, out)).fingerprint
    first = {row["staff"] for row in rows_of(exported(root, out, anonymise=True))}
    second = {row["staff"] for row in rows_of(exported(root, out, anonymise=True))}
    assert not first & second
    assert not verify(out).problems
    assert verify(out, pc).problems
    assert b"This is no evidence" in files_of(out)["report.html"]


def test_a_damaged_line_is_left_out_and_its_gap_stays(root, out):
    path = root / "logs" / SERIAL / "000000000001.jsonl"
    path.write_bytes(path.read_bytes().replace(b"Name Of One", b"Name of One"))
    state, _, gaps = replayed(exported(root, out, anonymise=True))[SERIAL]
    assert b"Name" not in b"".join(files_of(out).values())
    assert gaps == replayed(root)[SERIAL][2] == [(3, 3)]
    assert state.ledger.counts() == replayed(root)[SERIAL][0].ledger.counts()

import pytest

from punchlog.pipeline.hub.biotime import numbering as numberer
from punchlog.stages.hub.biotime import numbering


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """A few dozen punches then fill several blocks, events and steps of numbering."""
    monkeypatch.setattr(numbering, "BLOCK_PUNCHES", 8)
    monkeypatch.setattr(numbering, "EVENT_PUNCHES", 3)
    monkeypatch.setattr(numberer, "PUNCHES_AT_ONCE", 11)

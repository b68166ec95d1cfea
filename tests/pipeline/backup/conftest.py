from functools import partial

import pytest

from punchlog.adapters.backup import encryption


@pytest.fixture
def quick_keys(monkeypatch):
    """Argon2 at its least cost, for tests in one process that derive many keys."""
    argon2 = encryption.Argon2id
    cheap = partial(argon2, length=16, iterations=1, lanes=1, memory_cost=8)
    monkeypatch.setattr(encryption, "Argon2id", lambda salt, **costs: cheap(salt=salt))

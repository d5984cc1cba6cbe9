import pytest

from rig.machine import Machine


@pytest.fixture
async def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)

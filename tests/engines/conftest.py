import pytest

from rig.model_api import ModelApi


@pytest.fixture
def api():
    with ModelApi() as api:
        yield api

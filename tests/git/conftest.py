import pytest

from rig.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path.resolve())


@pytest.fixture(params=[None, "x"], ids=["main checkout", "worktree"])
async def anywhere(request, desk):
    await desk.use(request.param)
    desk.branch = request.param or "main"
    return desk

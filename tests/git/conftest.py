import pytest

from rig.desk import Desk, commit
from rig.origin import PASSWORD, serve


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path.resolve())


@pytest.fixture(params=[None, "x"], ids=["main checkout", "worktree"])
async def anywhere(request, desk):
    await desk.use(request.param)
    desk.branch = request.param or "main"
    return desk


@pytest.fixture
def origin(desk):
    """`shop`'s origin, which alone has the branch `theirs`. The person has stored its password."""
    with serve(desk.root) as server:
        server.url = f"https://{server.address}/origin.git"
        desk.person(
            f"git switch -qc theirs\n{commit('theirs')}git switch -q main\n"
            f"git clone -q --bare . {desk.root}/origin.git; git branch -qD theirs\n"
            f"git -C {desk.root}/origin.git config uploadpack.allowFilter true\n"
            f"git config --global http.sslCAInfo {desk.root}/cert.pem\n"
            "git config --global credential.helper store\n"
            f"echo https://owner:{PASSWORD}@{server.address} >~/.git-credentials\n"
            f"git remote add origin {server.url}"
        )
        yield server

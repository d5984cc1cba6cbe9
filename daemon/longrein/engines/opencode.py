"""OpenCode, on the Agent Client Protocol."""

import json

from longrein.api.engine import Codec, Engine, Launch, Setup
from longrein.engines import providers
from longrein.engines.acp import AcpCodec
from longrein.engines.opencode_state import STATE

_ASKING = {"bash": "ask", "edit": "ask", "webfetch": "ask"}


class OpenCode(Engine):
    id = "opencode"
    title = "OpenCode"
    command = "opencode"
    install = "npm install -g opencode-ai"
    resume_forms = (
        "opencode --session",
        "opencode -s",
        "opencode run --session",
        "opencode run -s",
    )
    abilities = frozenset({"steer", "images", "approvals", "plan", "compact", "model"})
    reasoning_levels = ("minimal", "low", "medium", "high", "xhigh", "max")
    state = STATE

    def launch(self, setup: Setup) -> Launch:
        env = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
        if setup.approvals:
            env["OPENCODE_PERMISSION"] = json.dumps(_ASKING)
        hosts = ("models.opencode.ai", *providers.hosts(setup.model))
        return Launch(args=("acp",), env=env, hosts=hosts)

    def codec(self, setup: Setup) -> Codec:
        return AcpCodec(setup, "build", {"model": setup.model, "effort": setup.reasoning})

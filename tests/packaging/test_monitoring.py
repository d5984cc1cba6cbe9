"""What etc/ ships for Prometheus and Grafana, against Debian's Prometheus and a busy daemon."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

from rig.model_api import Shell, Text
from rig.network import free_port
from rig.world import CACHE, PATIENCE_S

TOP = Path(__file__).parents[2]
TOOLS = CACHE / "prometheus/usr/bin"
DASHBOARD = TOP / "etc/grafana/longrein.json"
VARIABLES = {"$job": "longrein", "$instance": ".*", "$__rate_interval": "5m"}


def promtool(*args, stdin=None):
    done = subprocess.run(
        [TOOLS / "promtool", *args],
        cwd=TOP / "etc/prometheus",
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_scrape_config_is_valid_and_each_alert_fires_only_on_its_fault():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")


def test_the_dashboard_is_current_and_names_no_data_source():
    made = subprocess.check_output([sys.executable, TOP / "packaging/dashboard.py"], text=True)
    assert made == DASHBOARD.read_text()
    panels = [panel for panel in json.loads(made)["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {"${datasource}"}


class Prometheus:
    def __init__(self, world):
        self.address, self._folder = f"127.0.0.1:{free_port()}", world.root / "prometheus"
        config = shutil.copytree(TOP / "etc/prometheus", self._folder) / "prometheus.yml"
        text = config.read_text().replace("127.0.0.1:9464", world.config["metrics"]["listen"])
        config.write_text(text.replace("15s", "500ms"))

    def run(self):
        argv = [TOOLS / "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        argv += [f"--web.listen-address={self.address}", "--log.level=error"]
        return subprocess.Popen(argv, cwd=self._folder, env={})

    def get(self, path, **params):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(params)}"
        with urllib.request.urlopen(url) as page:
            return json.load(page)["data"]

    def values(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        return [float(row["value"][1]) for row in self.get("query", query=query)["result"]]

    async def has(self, query):
        async with asyncio.timeout(PATIENCE_S):
            while True:
                with suppress(OSError):
                    if await asyncio.to_thread(self.values, query):
                        return
                await asyncio.sleep(0.2)


async def test_every_panel_and_alert_has_data_from_a_daemon_under_load(world):
    users = [world.tg.add_user(user) for user in (101, 102, 103)]
    world.config["telegram"]["allowed_users"] += users
    await world.start()
    prometheus = Prometheus(world)
    server = prometheus.run()
    try:
        await prometheus.has("up == 1")
        world.api.script(Shell("true"), Text("warm"))
        await world.turn("@one begin", users[0])
        await prometheus.has("longrein_turns_total")
        world.tg.fail_next(flood_wait=1, method="messages.EditMessage")
        await asyncio.gather(*(world.turn(f"@b{user} STREAM 40 3", user) for user in users))
        await prometheus.has('longrein_turns_total{outcome="done"} == 4')

        idle = {"Turns running", "Turns queued", "Waiting for you", "Queue"}
        for panel in json.loads(DASHBOARD.read_text())["panels"]:
            for target in panel.get("targets", ()):
                values = prometheus.values(target["expr"])
                assert values and all(value >= 0 for value in values), (panel["title"], values)
                assert panel["title"] in idle or max(values) > 0, panel["title"]

        scraped = set(prometheus.get("label/__name__/values"))
        for rule in prometheus.get("rules")["groups"][0]["rules"]:
            assert set(re.findall(r"\b(?:longrein|process)_\w+", rule["query"])) <= scraped
    finally:
        server.kill()
        server.wait()

    with urllib.request.urlopen(f"http://{world.config['metrics']['listen']}/metrics") as page:
        promtool("check", "metrics", stdin=page.read().decode())

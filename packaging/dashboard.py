"""The Grafana dashboard: python packaging/dashboard.py >etc/grafana/longrein.json"""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DataSourceRef, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
OURS = '{job=~"$job",instance=~"$instance"}'
Queries = dict[str, str]  # by legend


def total(metric: str, by: str = "") -> str:
    return f"sum by ({by}) ({metric}{OURS})"


def per_second(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({metric}{OURS}[$__rate_interval]))"


def per_minute(metric: str, by: str = "") -> str:
    return f"60 * {per_second(metric, by)}"


def quantiles(histogram: str) -> Queries:
    buckets = per_second(f"{histogram}_bucket", "le")
    return {f"p{p}": f"histogram_quantile({p / 100}, {buckets})" for p in (50, 95, 99)}


def targets(queries: Queries) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(chr(ord("A") + index)).expr(query).legend_format(legend)
        for index, (legend, query) in enumerate(queries.items())
    ]


def number(title: str, query: str, unit: str = "short") -> stat.Panel:
    panel = stat.Panel().title(title).unit(unit).datasource(SOURCE).span(4).height(4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.targets(targets({title: query}))


def graph(title: str, unit: str, queries: Queries) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).unit(unit).datasource(SOURCE).span(8).height(8)
    panel.legend(common.VizLegendOptions().show_legend(True))
    return panel.min(0).targets(targets(queries))


def label(name: str, selector: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(name).id(name).datasource(SOURCE).multi(True)
    query = f"label_values(longrein_telegram_connected{selector}, {name})"
    return variable.include_all(True).query(query).refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


ROWS = {
    "Now": [
        number("Telegram connected", f"min(longrein_telegram_connected{OURS})", "bool_yes_no"),
        number("Turns running", total("longrein_turns_running")),
        number("Turns queued", total("longrein_queue_depth")),
        number("Waiting for you", total("longrein_asks_pending")),
        number("Agents", total("longrein_agents")),
        number("Uptime", f"time() - max(process_start_time_seconds{OURS})", "s"),
    ],
    "Streaming": [
        graph("Stream latency", "s", quantiles("longrein_stream_latency_seconds")),
        graph("Time to first text", "s", quantiles("longrein_first_text_seconds")),
        graph("Edit throttling", "s", quantiles("longrein_edit_throttle_seconds")),
        graph(
            "Edits per minute",
            "short",
            {"{{outcome}}": per_minute("longrein_edits_total", "outcome")},
        ),
        graph(
            "Flood waits per minute", "short", {"waits": per_minute("longrein_flood_waits_total")}
        ),
        graph(
            "Flood wait per minute", "s", {"wait": per_minute("longrein_flood_wait_seconds_total")}
        ),
    ],
    "Turns": [
        graph(
            "Queue",
            "short",
            {"running": total("longrein_turns_running"), "queued": total("longrein_queue_depth")},
        ),
        graph(
            "Turns per minute",
            "short",
            {"{{engine}} {{outcome}}": per_minute("longrein_turns_total", "engine, outcome")},
        ),
        graph("Turn length", "s", quantiles("longrein_turn_seconds")),
    ],
    "Agents and their sandboxes": [
        graph(
            "Tokens per minute",
            "short",
            {"{{engine}} {{direction}}": per_minute("longrein_tokens_total", "engine, direction")},
        ),
        graph("Sandbox start", "s", quantiles("longrein_sandbox_start_seconds")),
        graph(
            "Connections out per minute",
            "short",
            {"{{decision}}": per_minute("longrein_egress_total", "decision")},
        ),
    ],
    "The daemon": [
        graph("Memory", "bytes", {"resident": total("process_resident_memory_bytes")}),
        graph("CPU", "percentunit", {"of one core": per_second("process_cpu_seconds_total")}),
        graph("Open files", "short", {"open": total("process_open_fds")}),
    ],
}

board = dashboard.Dashboard("longrein").uid("longrein").refresh("30s").time("now-6h", "now")
board.with_variable(dashboard.DatasourceVariable("datasource").id("datasource").type("prometheus"))
board.with_variable(label("job", "")).with_variable(label("instance", '{job=~"$job"}'))
for title, panels in ROWS.items():
    board.with_row(dashboard.Row(title))
    for panel in panels:
        board.with_panel(panel)
model = board.build()
for model_id, placed in enumerate(model.panels, 1):
    placed.id_val = model_id
print(JSONEncoder(sort_keys=True, indent=1).encode(model))

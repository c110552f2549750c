"""From the figures of all turns to the tables of docs/speed.md. Each figure is the median of its turns."""

from collections.abc import Mapping
from statistics import median
from typing import Any

from benchmarks.speed.metering import PARTS, STAGES
from benchmarks.speed.turns import Figures
from benchmarks.tables import publish, publish_list, show


def report(turns: Mapping[str, list[Figures]], device: str, workers: int) -> None:
    """A table is left as it is unless all the turns that it needs were run."""
    medians = {name: {key: median(turn[key] for turn in some) for key in some[0]} for name, some in turns.items()}
    if turns.keys() >= {"plain", "peer", "one", "several", "ceiling"}:
        _race(turns, medians, device, workers)
    if costs := medians.get("costs"):
        host = median(turn["process"] - sum(turn[part] for part in PARTS) for turn in turns["costs"])
        row = ["µs of CPU time a post", *(round(costs[part]) for part in PARTS), round(host), round(costs["cached"])]
        publish("speed.md", f"{device} costs", ["", *PARTS, "all the rest: the host", "a repeated post, in all"], [row])
        show(f"{device} stages", ["", *STAGES], [["µs a post", *(round(costs[s]) for s in STAGES)]])
    if growth := medians.get("growth"):
        names = {
            "backlog": "Ten times the backlog",
            "to 10": "Ten posts joined, against one",
            "to 100": "A hundred joined, against ten",
        }
        publish_list("speed.md", f"{device} growth", [(name, f"{growth[key]:.1f}") for key, name in names.items()])


def _race(turns: Mapping[str, list[Figures]], medians: Mapping[str, Figures], device: str, workers: int) -> None:
    names = {
        "plain": "plain loop",
        "peer": "tuned peer",
        "release": "release f060cf3",
        "one": "textsift",
        "several": f"textsift --workers {workers}",
        "ceiling": f"the whole encoder alone, {medians['ceiling']['tokens']:.0f} tokens a post",
    }
    present = [name for name in names if name in turns]
    rivals = [name for name in ("peer", "release") if name in turns]

    def spread(name: str, key: str) -> str:
        values = [turn[key] for turn in turns[name] if key in turn]
        if len(values) < 2:
            return f"{values[0]:,.0f}" if values else ""
        return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"

    rows: list[Any] = [
        (
            names[name],
            spread(name, "speed"),
            *(f"{medians[name]['speed'] / medians[rival]['speed']:.2f}" for rival in rivals),
            spread(name, "harmful"),
            spread(name, "cached"),
        )
        for name in present
    ]
    headings = ["", "new posts a second", *(f"× {rival}" for rival in rivals), "half harmful", "repeated"]
    publish("speed.md", f"{device} race", headings, rows)
    keys = ("rate", "p50", "p99", "memory")
    rows = [(names[name], *(round(medians[name][key]) for key in keys)) for name in present if name != "ceiling"]
    rows = [(*row, f"{medians[name]['ready']:.0f}") for row, name in zip(rows, present, strict=False)]
    headings = ["", "posts a second", "p50, ms", "p99, ms", "peak MB a process", "seconds to the first verdict"]
    publish("speed.md", f"{device} latency", headings, rows)

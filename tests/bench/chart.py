"""Draws compare.py's last line, read from standard input, as an SVG on standard output."""

import json
import sys
from html import escape

JOBS = {
    "load": "Load 6 million rows",
    "recent": "Merge 1%, newest partitions",
    "scattered": "Merge 1%, every file",
}
RUNNERS = {"ingestia": "Ingestia", "duckdb": "DuckDB + delta-rs", "polars": "Polars + delta-rs"}
PANELS = {"seconds": ("Time", "{:.2f} s", 170), "peak_mb": ("Peak memory", "{:,} MB", 490)}
BAR_WIDTH, ROW = 230, 22

Results = dict[str, dict[str, dict[str, float]]]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(results: Results) -> str:
    rows = [(job, who) for job in JOBS for who in RUNNERS if who in results[job]]
    parts = [text(x, 24, title, 'fill="#57606a"') for title, _, x in PANELS.values()]
    y = 20
    for job, who in rows:
        if who == "ingestia":
            y += ROW + 10
            parts.append(text(16, y, JOBS[job], 'font-weight="600"'))
        y += ROW
        parts.append(text(28, y, RUNNERS[who]))
        for field, (_, label, x) in PANELS.items():
            value = results[job][who][field]
            width = BAR_WIDTH * value / max(results[job][who][field] for job, who in rows)
            colour = "#1f6feb" if who == "ingestia" else "#afb8c1"
            parts.append(
                f'<rect x="{x}" y="{y - 12}" width="{width:.0f}" height="15" rx="2" fill="{colour}"/>'
            )
            parts.append(text(x + width + 6, y, label.format(value)))
    frame = f'viewBox="0 0 810 {y + 18}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328"'
    title = "<title>Time and peak memory of Ingestia and its peers</title>"
    ground = '<rect width="100%" height="100%" rx="6" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', title, ground, *parts, "</svg>"])


if __name__ == "__main__":
    print(draw(json.loads(sys.stdin.read().splitlines()[-1])))

"""Draws the medians that launch.py has saved, as SVG on stdout."""

import json
import sys
from html import escape
from pathlib import Path

PANELS = {
    "added": "A step of `true`, 2 nodes x 2 ranks",
    "step-256": "A step of `true`, 256 ranks on 32 nodes",
    "reduce": "From srun to the first all-reduce, 2 x 2",
    "restart": "From a rank's death to the next training step, 2 nodes",
}
WIDTH, LABELS, BARS, ROW = 640, 190, 370, 20


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words)}</text>'


def main() -> None:
    medians: dict[str, dict[str, float]] = json.loads(Path(sys.argv[1]).read_text())
    shapes, y = [], 4
    for part, title in PANELS.items():
        if part not in medians:
            continue
        y += ROW + 4
        shapes.append(text(10, y, title, 'font-weight="bold"'))
        for name, seconds in sorted(medians[part].items(), key=lambda peer: peer[1]):
            y += ROW
            length = BARS * seconds / max(medians[part].values())
            colour = "#1f6fb2" if name.startswith("rankup") else "#b0b0b0"
            shapes += [
                text(LABELS - 8, y, name, 'text-anchor="end"'),
                f'<path d="M{LABELS} {y - 12}h{length:.1f}v15H{LABELS}z" fill="{colour}"/>',
                text(LABELS + length + 6, y, f"{seconds:.3g} s"),
            ]
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 14}"')
    print('font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>')
    print(*shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()

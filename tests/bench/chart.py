"""The README's chart: Larder's rate over the best peer's, a bar for each workload."""

import html
import math
import pathlib

from speed import Standing

LABELS, PLOT, ROW, TOP = 270, 330, 28, 44
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.quiet { fill: #59636e } .bar { fill: #2f7d5b } line { stroke: #59636e; stroke-dasharray: 3 }
.page { fill: #fff }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .quiet { fill: #9198a1 } .bar { fill: #4fb286 } .page { fill: #0d1117 }
}
"""


def draw(standings: list[Standing], path: pathlib.Path) -> None:
    scale = PLOT / math.ceil(max(standing.ratio for standing in standings))
    width, bottom = LABELS + PLOT + 150, TOP + ROW * len(standings)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" '
             f'width="{width}" role="img"><style>{STYLE}</style>',
             '<rect class="page" width="100%" height="100%"/>',
             '<text class="title" x="12" y="24">Larder\'s requests per CPU-second, '
             'as a multiple of the best peer\'s</text>']
    for row, standing in enumerate(standings):
        top, length = TOP + ROW * row, standing.ratio * scale
        parts += [
            f'<text x="{LABELS - 10}" y="{top + 15}" text-anchor="end">'
            f'{html.escape(standing.workload.title)}</text>',
            f'<rect class="bar" x="{LABELS}" y="{top}" width="{length:.0f}" height="20" rx="2"/>',
            f'<text x="{LABELS + max(length, scale) + 8:.0f}" y="{top + 15}">{standing.ratio:.2f} '
            f'<tspan class="quiet">× {standing.best_peer}</tspan></text>']
    even = f"{LABELS + scale:.0f}"
    parts += [f'<line x1="{even}" x2="{even}" y1="{TOP - 6}" y2="{bottom}"/>',
              f'<text class="quiet" x="{even}" y="{bottom + 16}" text-anchor="middle">best peer'
              '</text></svg>\n']
    path.write_text("\n".join(parts))

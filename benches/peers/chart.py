"""A bar chart of speed ratios, in SVG."""

from html import escape

ROW, LEFT, WIDTH = 24, 290, 330


def bars(title: str, ratios: list[tuple[str, float]]) -> str:
    scale = WIDTH / max([1.0, *(ratio for _, ratio in ratios)])
    bottom = ROW * (len(ratios) + 2)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{bottom + ROW}"'
            ' font-family="sans-serif" font-size="13">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="26" font-size="16">{escape(title)}</text>',
    ]
    for row, (name, ratio) in enumerate(ratios, start=2):
        top, length = ROW * row, round(ratio * scale)
        parts += [
            (
                f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">'
                f"{escape(name)}</text>"
            ),
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="17" fill="#0072b2"/>',
            f'<text x="{LEFT + length + 6}" y="{top + 13}">{ratio:.1f}×</text>',
        ]
    level = round(LEFT + scale)
    parts += [
        f'<path d="M{level} {2 * ROW - 4}V{bottom}" stroke="#d55e00"/>',
        f'<text x="{level}" y="{bottom + 14}" text-anchor="middle">1×</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)

"""Draws cost curves as an SVG that reads well on a light or a dark page."""

import math
from collections.abc import Mapping, Sequence
from html import escape

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 340, 48, 250, 40, 44
COLOURS = ("#1a9850", "#d73027", "#9467bd", "#e08214")
INK = "#808890"


def draw_curves(title: str, curves: Mapping[str, Sequence[float]]) -> str:
    """`curves` hold the money spent after each turn."""
    turns = max(map(len, curves.values()))
    highest = max(curve[-1] for curve in curves.values())
    unit: float = 10 ** math.floor(math.log10(highest / 6))
    step = next(size * unit for size in (1, 2, 5, 10) if highest / (size * unit) <= 6)
    top = math.ceil(highest / step) * step

    def x(turn: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * turn / turns, 1)

    def y(money: float) -> float:
        return round(HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * money / top, 1)

    def text(at_x: float, at_y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
        return f'<text x="{at_x}" y="{at_y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'

    parts = [text(LEFT, 20, title), text(x(turns / 2), HEIGHT - 6, "turns", "middle")]
    for money in (step * at for at in range(round(top / step) + 1)):
        parts.append(f'<path d="M{x(0)} {y(money)}H{x(turns)}" stroke="{INK}" opacity="0.25"/>')
        parts.append(text(LEFT - 6, y(money) + 4, f"${money:g}", "end"))
    parts += [text(x(turns * at / 5), HEIGHT - BOTTOM + 18, f"{turns * at // 5}", "middle") for at in range(6)]
    label_y = 0.0
    for (name, curve), colour in sorted(zip(curves.items(), COLOURS, strict=False), key=lambda each: -each[0][1][-1]):
        points = " ".join(f"{x(at + 1)},{y(curve[at])}" for at in [*range(0, turns, max(turns // 100, 1)), turns - 1])
        label_y = max(y(curve[-1]) + 4, label_y + 16)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(text(x(turns) + 8, label_y, f"${curve[-1]:.2f}  {name}", colour=colour))
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", f"<title>{escape(title)}</title>", *parts, "</svg>\n"])

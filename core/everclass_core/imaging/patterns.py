"""Made-up pictures that exercise a network much as photos do, and are the same everywhere."""

import functools
import math
import random

import numpy as np

from everclass_core.imaging.decoding import Pixels

_SHAPES = ((1000, 0.02), (30, 0.08), (3000, 0.013), (300, 0.04))  # how many, and the least radius


def pattern(number: int, size: int) -> Pixels:
    """Overlapping shapes of all sizes: the "dead leaves" model of natural images."""
    draw = random.Random(number).random  # the one method whose stream Python promises to keep
    palette = [[255 * draw() for _ in range(3)] for _ in range(2 + 3 * ((number + 4) % 8))]
    count, least = _SHAPES[number % len(_SHAPES)]
    side = 2 * size  # drawn large and averaged down, for soft edges
    canvas = np.full((side, side, 3), palette[0], np.float32)
    for _ in range(count):
        x, y, across = side * draw(), side * draw(), side * least / math.sqrt(draw() + 0.001)
        down = across * (0.2 + 0.8 * draw())
        rows, columns = _span(y, down, side), _span(x, across, side)
        dy, dx = np.ogrid[rows, columns]
        inside = ((dx - x) / across) ** 2 + ((dy - y) / down) ** 2 <= (1 if draw() < 0.6 else 9)
        colour = palette[int(draw() * len(palette))]
        canvas[rows, columns][inside] = [each + 50 * (draw() - 0.5) for each in colour]
    soft: Pixels = canvas.reshape(size, 2, size, 2, 3).mean(axis=(1, 3)).clip(0, 255).astype("u1")
    return soft


@functools.cache
def probe_image(size: int) -> Pixels:
    """A batch of one, on which graphs are warmed, timed and checked."""
    return pattern(0, size)[None]


def example_pixels(size: int) -> Pixels:
    """A batch of eight, on which the ranges of a graph's activations are measured."""
    return np.stack([pattern(number, size) for number in range(8)])


def _span(centre: float, radius: float, side: int) -> slice:
    return slice(max(0, int(centre - radius)), min(side, int(centre + radius) + 1))

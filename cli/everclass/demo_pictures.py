"""Pictures for the demo, which needs no download: balls, drawn from any side on varied ground."""

import io
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import zoom
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
Colour = tuple[int, int, int]

_SIZE, _DRAWN = 224, 320  # drawing larger smooths the edges
_WHITE, _BLACK, _RED = (245, 243, 235), (24, 22, 24), (200, 30, 35)
_PHI = (1 + 5**0.5) / 2


def _paint(ground: Colour | Array, *layers: tuple[NDArray[np.bool_], Colour]) -> Array:
    """Colours for points: each layer covers those that its mask picks."""
    colours = np.asarray(ground, float)
    for mask, colour in layers:
        colours = np.where(mask[..., None], colour, colours)
    return colours


def _cyclic(*corners: tuple[float, float, float]) -> Array:
    """The corners with all signs and cyclic orders, on the unit sphere."""
    signed = [np.multiply(each, s) for each in corners for s in product((1, -1), repeat=3)]
    points = np.unique([np.roll(each, by) + 0.0 for each in signed for by in range(3)], axis=0)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _football(p: Array) -> Array:
    pentagons, hexagons = _cyclic((0, 1, _PHI)), _cyclic((1, 1, 1), (0, _PHI, 1 / _PHI))
    near = p @ np.concatenate([0.974 * pentagons, hexagons]).T
    second, first = np.moveaxis(np.sort(near)[..., -2:], -1, 0)
    return _paint(_WHITE, (near.argmax(-1) < 12, _BLACK), (first - second < 0.008, (90, 90, 90)))


def _golf_ball(p: Array) -> Array:
    height, turn = np.linspace(-1, 1, 330), np.arange(330) * 2 * np.pi / _PHI
    ring = np.sqrt(1 - height**2)
    dimples = np.stack([ring * np.cos(turn), ring * np.sin(turn), height], -1)
    distance, nearest = KDTree(dimples).query(p)
    slope = np.where(distance < 0.085, (p - dimples[nearest]).sum(-1), 0)
    return np.asarray((225 + 330 * slope)[..., None] * np.ones(3))


def _seam(p: Array) -> Array:
    """The distance from the saddle-shaped seam of a tennis ball or a baseball."""
    x, y, z = np.moveaxis(p, -1, 0)
    return np.asarray(abs(z - 1.5 * (x * x - y * y)) / np.sqrt(1 + 4 * (1 - z * z)))


def _volleyball(p: Array) -> Array:
    face = abs(p).argmax(-1)[..., None]
    own, across = (np.take_along_axis(abs(p), (face + by) % 3, -1)[..., 0] for by in (0, 1))
    seams = (abs(across / own - 1 / 3) < 0.015) | (own - np.sort(abs(p))[..., 1] < 0.02)
    return _paint((250, 205, 30), (across < own / 3, (25, 70, 170)), (seams, (60, 60, 70)))


def _beach_ball(p: Array) -> Array:
    panels = np.array([_RED, _WHITE, (250, 210, 30), _WHITE, (30, 110, 220), _WHITE], float)
    turn = (np.arctan2(p[..., 1], p[..., 0]) / np.pi * 3 % 6).astype(int) % 6
    return _paint(panels[turn], (abs(p[..., 2]) > 0.97, _WHITE))


def _eight_ball(p: Array) -> Array:
    spot = abs(p[..., 2]) > 0.87
    loops = abs(np.hypot(p[..., 0], abs(p[..., 1]) - 0.14) - 0.14) < 0.035
    return _paint(_BLACK, (spot, _WHITE), (spot & loops, _BLACK))


def _bowling_ball(p: Array) -> Array:
    swirl = np.sin(5 * p[..., 0] + 3 * np.sin(6 * p[..., 1] + 2 * np.sin(7 * p[..., 2])))
    holes = np.array([[0.17, 0.22, 0.96], [-0.17, 0.22, 0.96], [0, -0.3, 0.954]])
    marble = np.array([85, 40, 160]) + swirl[..., None] * np.array([45, 30, 60])
    return _paint(marble, (KDTree(holes).query(p)[0] < 0.11, _BLACK))


def _basketball(p: Array) -> Array:
    lines = (abs(p[..., :2]).min(-1) < 0.022) | (_seam(p[..., ::-1]) < 0.02)
    return _paint((222, 105, 30), (lines, _BLACK))


def _baseball(p: Array) -> Array:
    stitches = np.sin(70 * np.arctan2(p[..., 1], p[..., 0]) + 60 * _seam(p)) > 0.1
    return _paint(_WHITE, ((_seam(p) < 0.06) & stitches, _RED), (_seam(p) < 0.008, (90, 60, 60)))


def _cricket_ball(p: Array) -> Array:
    rows = (abs(p[..., 1]) < 0.17) & (abs(p[..., 1]) % 0.056 > 0.032)
    return _paint((150, 20, 25), (rows & (np.sin(80 * np.arctan2(*p.T[::2]).T) > -0.3), _WHITE))


BALLS: dict[str, Callable[[Array], Array]] = {
    "basketball": _basketball,
    "football": _football,
    "tennis ball": lambda p: _paint((205, 228, 50), (_seam(p) < 0.035, _WHITE)),
    "golf ball": _golf_ball,
    "baseball": _baseball,
    "volleyball": _volleyball,
    "cricket ball": _cricket_ball,
    "bowling ball": _bowling_ball,
    "beach ball": _beach_ball,
    "eight ball": _eight_ball,
}


def draw(label: str, number: int) -> bytes:
    """A JPEG of the ball, which is the same for the same number."""
    rng = np.random.default_rng([list(BALLS).index(label), number])
    x, y = np.meshgrid(*[np.linspace(-1, 1, _DRAWN)] * 2)
    radius, (left, top) = rng.uniform(0.5, 0.72), rng.uniform(-0.16, 0.16, 2)
    u, v = (x - left) / radius, (y - top) / radius
    light = np.array([rng.uniform(-0.7, 0.7), -0.6, 0.75])
    shadow = np.hypot(u + 0.4 * light[0], 2.2 * (v - 0.8))
    picture = _ground(rng, x, y) * np.clip(0.1 + 0.85 * shadow, 0.3, 1)[..., None]
    on = u * u + v * v < 1
    normals = np.stack([u[on], v[on], np.sqrt(1 - u[on] ** 2 - v[on] ** 2)], -1)
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * (0.6, 0.6, np.pi))
    lit = np.clip(normals @ light / np.linalg.norm(light), 0, 1)[:, None]
    picture[on] = BALLS[label](turn.apply(normals)) * (0.38 + 0.66 * lit) + 70 * lit**60
    picture += rng.normal(0, 6, (*x.shape, 1))
    jpeg = io.BytesIO()
    image = Image.fromarray(picture.clip(0, 255).astype(np.uint8))
    image.resize((_SIZE, _SIZE)).save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


def _ground(rng: np.random.Generator, x: Array, y: Array) -> Array:
    """Grass, sand, clay, a blue court, planks or tiles, darker towards the back."""
    grounds = [(70, 125, 55), (215, 190, 140), (175, 95, 65), (60, 105, 160), (170, 120, 70)]
    kind = rng.integers(len(grounds) + 1)
    grain = sum(zoom(rng.normal(0, 0.04, (n, n)), len(x) / n, order=1) for n in (4, 32, 128))
    across, along = x / (y + 2.4) * 7 + rng.random(), 16 / (y + 2.4) + rng.random()
    joints = (kind >= 4) & (across % 1 < 0.03) | (kind == 5) & (along % 1 < 0.04)
    shade = (1 + grain) * (0.9 + 0.15 * y) * np.where(joints, 0.65, 1)
    return np.asarray(shade[..., None] * [*grounds, (185, 185, 180)][kind])

"""Draws dishes from above. Each cuisine has a look of its own, and no two pictures are the same."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

SIZE = (800, 600)  # drawn at twice the final size, for smooth edges
TABLES = ("#b98a5e", "#8a5f41", "#d9c3a1", "#50616b", "#e4ded2", "#7d9a8c")
PLATES = ("#fbfaf6", "#f1ebdd", "#dfeaee")


class Canvas:
    """Draws in the dish's own frame: its middle is (0, 0), and the plate's radius is 1."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = Image.new("RGB", SIZE, str(rng.choice(TABLES)))
        self.pen = ImageDraw.Draw(self.image, "RGBA")
        self.middle = complex(*(np.array(SIZE) / 2 + rng.uniform(-25, 25, 2)))
        self.axis = rng.uniform(225, 270) * turn(rng.random())
        for top in range(-int(rng.integers(120)), SIZE[1], 120):
            self.pen.rectangle((0, top, SIZE[0], top + 120), (0, 0, 0, int(rng.integers(22))), "#00000024", 2)

    def _pixel(self, point: complex) -> tuple[float, float]:
        pixel = self.middle + point * self.axis
        return pixel.real, pixel.imag

    def disc(self, at: complex, radius: float, colour: str) -> None:
        self.pen.circle(self._pixel(at), radius * abs(self.axis), colour)

    def stroke(self, start: complex, end: complex, width: float, colour: str) -> None:
        self.pen.line([self._pixel(start), self._pixel(end)], colour, round(width * abs(self.axis)))
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def rings(self, at: complex, *layers: tuple[float, str]) -> None:
        """Draws discs on top of one another, over a shadow. Each layer is a radius and a colour."""
        self.disc(at + layers[0][0] * (14 + 18j) / self.axis, layers[0][0], "#00000030")
        for radius, colour in layers:
            self.disc(at, radius, colour)

    def plate(self) -> None:
        self.rings(0, (1, str(self.rng.choice(PLATES))), (0.86, "#0000000c"))

    def spots(self, count: int, reach: float, around: complex = 0) -> Iterator[complex]:
        """Yields points spread over a disc like a sunflower's seeds, each a little off its spot."""
        phase = self.rng.random()
        for seed in range(count):
            distance = math.sqrt((seed + self.rng.uniform(0.2, 1)) / count)
            yield around + reach * distance * turn(phase + 0.382 * seed + self.rng.normal(0, 0.03))

    def sprinkle(
        self, count: int, reach: float, length: float, width: float, *colours: str, around: complex = 0
    ) -> None:
        """Scatters short strokes of these colours over a disc."""
        for spot in self.spots(count, reach, around):
            half = length / 2 * turn(self.rng.random())
            self.stroke(spot - half, spot + half, width, str(self.rng.choice(colours)))


def turn(share: float) -> complex:
    return complex(math.cos(math.tau * share), math.sin(math.tau * share))


def pizza(canvas: Canvas) -> None:
    canvas.plate()
    canvas.rings(0, (0.9, "#dfa55a"), (0.78, "#c8402a"))
    canvas.sprinkle(26, 0.63, 0.1, 0.2, "#f8dd8e", "#fbe9b0")
    for spot in canvas.spots(int(canvas.rng.integers(7, 13)), 0.62):
        canvas.rings(spot, (0.1, "#9e2b20"), (0.08, "#b93a2a"))
    canvas.sprinkle(8, 0.6, 0.06, 0.06, "#3e8a3a", "#2c2a28")
    for cut in range(4):
        canvas.stroke(0.88 * turn(cut / 8), -0.88 * turn(cut / 8), 0.01, "#7a3a1870")


def sushi(canvas: Canvas) -> None:
    canvas.rings(0, (1, "#2b3238"), (0.93, "#39434b"))
    for spot in canvas.spots(int(canvas.rng.integers(6, 9)), 0.68):
        filling = str(canvas.rng.choice(["#f4845a", "#d6404a", "#8fc04f"]))
        canvas.rings(spot, (0.2, "#10200f"), (0.17, "#fbf8ef"), (0.08, filling))
    for gap in (0, 0.09):
        canvas.stroke(-0.8 + (1.06 + gap) * 1j, 0.9 + (1.04 + gap / 2) * 1j, 0.035, "#a3281e")


def burgers(canvas: Canvas) -> None:
    canvas.plate()
    canvas.sprinkle(30, 0.26, 0.36, 0.06, "#f3c548", "#e5ac32", "#f8d76b", around=0.48)
    canvas.rings(0.15 + 0.65j, (0.15, "#ffffff"), (0.12, "#c32a1d"))
    canvas.sprinkle(24, 0.46, 0.05, 0.16, "#6db33f", "#58a034", around=-0.28)
    canvas.rings(-0.28, (0.48, "#57301c"), (0.45, "#f5b82e"), (0.42, "#c97c2f"), (0.34, "#d89040"))
    canvas.sprinkle(26, 0.33, 0.025, 0.018, "#fdf1d2", around=-0.28)


def tacos(canvas: Canvas) -> None:
    canvas.rings(0, (1, "#2f7fa8"), (0.92, "#f6efe0"))
    for number in range(3):
        at = 0.46 * turn(number / 3)
        canvas.rings(at, (0.41, "#e2b861"), (0.38, "#f0d18a"))
        canvas.sprinkle(18, 0.22, 0.07, 0.09, "#7b3f1e", "#9a5226", around=at)
        canvas.sprinkle(20, 0.25, 0.02, 0.045, "#dd3b2b", "#4f9d3a", "#fdfaf0", "#a24a8f", around=at)
    canvas.rings(0, (0.12, "#4c9a2a"), (0.1, "#cfe68a"))


def ramen(canvas: Canvas) -> None:
    canvas.rings(0, (1, str(canvas.rng.choice(["#9d2722", "#22303f"]))), (0.9, "#f3ead8"), (0.82, "#c98a3c"))
    canvas.sprinkle(70, 0.52, 0.45, 0.03, "#f6dc8f", "#edca6e")
    for at in (0.42 + 0.2j, 0.2 + 0.48j):
        canvas.rings(at, (0.19, "#fffdf5"), (0.1, "#f59e1b"))
    for at in (-0.45 + 0.15j, -0.4 - 0.15j, -0.2 - 0.4j):
        canvas.rings(at, (0.22, "#9c5c38"), (0.18, "#e2b294"))
    canvas.sprinkle(22, 0.2, 0.02, 0.05, "#4f9d3a", "#8cc657", around=0.28 - 0.25j)


def salads(canvas: Canvas) -> None:
    canvas.plate()
    canvas.sprinkle(70, 0.66, 0.16, 0.17, "#3f8f35", "#69b23f", "#97cc5c", "#2e7031")
    for spot in canvas.spots(6, 0.6):
        canvas.rings(spot, (0.12, "#2f6d2c"), (0.1, "#dcefb8"))
    for spot in canvas.spots(9, 0.64):
        canvas.rings(spot, (0.08, "#d9342b"), (0.04, "#f0705a"))
    canvas.sprinkle(14, 0.62, 0.02, 0.06, "#fffdf2", "#41263f")


def paella(canvas: Canvas) -> None:
    canvas.stroke(-1.08, 1.08, 0.26, "#b3261e")
    canvas.rings(0, (1, "#2a2a2c"), (0.92, "#e3a222"))
    canvas.sprinkle(220, 0.87, 0.04, 0.025, "#f7cb4d", "#cf8a17", "#fbdc7a")
    for spoke in range(6):
        canvas.stroke(0.5 * turn(spoke / 6), 0.72 * turn(spoke / 6), 0.15, "#1d2230")
        canvas.stroke(0.3 * turn(spoke / 6 + 0.07), 0.7 * turn(spoke / 6 + 0.09), 0.1, "#ea6238")
    canvas.sprinkle(26, 0.82, 0, 0.05, "#55a038")
    canvas.rings(0, (0.16, "#f4d52c"), (0.13, "#fdf3a6"))


def desserts(canvas: Canvas) -> None:
    canvas.plate()
    canvas.rings(0, (0.7, "#c98f55"), (0.64, str(canvas.rng.choice(["#f5b5c4", "#5a3222", "#fbeccb"]))))
    for number in range(10):
        canvas.rings(0.5 * turn(number / 10), (0.1, "#fffaf2"), (0.05, "#c81e3c"))
    for spot in canvas.spots(9, 0.24):
        canvas.rings(spot, (0.07, str(canvas.rng.choice(["#3b3a78", "#d62b45"]))))


RECIPES = {
    recipe.__name__.title(): recipe
    for recipe in (pizza, sushi, burgers, tacos, ramen, salads, paella, desserts)
}


def draw_dish(cuisine: str, appeal: float, rng: np.random.Generator) -> Image.Image:
    """Draws one dish of the cuisine. `appeal` runs from 0, a washed-out picture, to 1."""
    canvas = Canvas(rng)
    RECIPES[cuisine](canvas)
    return ImageEnhance.Color(canvas.image.reduce(2)).enhance(0.5 + 0.55 * min(max(appeal, 0), 1))

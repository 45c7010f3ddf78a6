"""Drawing a script: tissue, a drifting camera, and the instruments at work.

Places are fractions of the picture's width and height, and sizes fractions of its height.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmsurg.phantom.script import Action, Script
from mmsurg.tasks import phase_progress

Colour = tuple[int, int, int]
PORTS = {"left": (-0.06, 0.8), "right": (1.06, 0.85)}
SITES = {
    "gallbladder": (0.42, 0.42),
    "cystic_plate": (0.53, 0.44),
    "cystic_duct": (0.46, 0.66),
    "cystic_artery": (0.56, 0.6),
    "cystic_pedicle": (0.51, 0.64),
    "liver": (0.55, 0.2),
    "omentum": (0.4, 0.8),
    "adhesion": (0.45, 0.3),
    "fluid": (0.55, 0.78),
    "specimen_bag": (0.4, 0.58),
    "null_target": (0.7, 0.4),
}
# The colour of the working end, the shaft's width, and how far the jaws open.
INSTRUMENTS: dict[str, tuple[Colour, float, float]] = {
    "grasper": ((185, 190, 200), 0.1, 0.5),
    "bipolar": ((40, 90, 230), 0.1, 0.3),
    "hook": ((250, 250, 245), 0.08, 0.0),
    "scissors": ((60, 200, 190), 0.09, 0.8),
    "clipper": ((150, 70, 200), 0.15, 0.35),
    "irrigator": ((40, 150, 60), 0.11, 0.0),
}
# The mark that the tissue bears for each look of a phase.
MARKS: dict[int, tuple[tuple[float, float], Colour]] = {
    0: ((0.25, 0.2), (150, 20, 30)),
    1: ((0.5, 0.5), (245, 170, 160)),
    2: ((0.52, 0.68), (225, 225, 235)),
    4: ((0.4, 0.55), (150, 190, 225)),
    5: ((0.7, 0.3), (90, 90, 100)),
    6: ((0.65, 0.2), (35, 20, 20)),
}
# The size and frequency of the tip's movement at work.
MOTIONS = {"dissect": (0.04, 0.7), "cut": (0.02, 0.45), "aspirate": (0.03, 0.3)}
STILL = (0.008, 0.2)
SHAFT: Colour = (30, 30, 36)
_SUBPIXEL_BITS = 4


def _hue(number: int) -> Colour:
    """Another colour for each of 64 classes, and unlike those of its neighbours."""
    code = int(number) * 27 % 64
    return 85 * (code // 16), 85 * (code // 4 % 4), 85 * (code % 4)


class Scene:
    """One surgery's pictures. Without `cues`, an instrument is in view exactly while labelled."""

    def __init__(
        self, script: Script, rng: np.random.Generator, *, width: int, height: int, cues: bool
    ) -> None:
        self.script, self.cues = script, cues
        self.size = np.array([width, height])
        shift = rng.normal(0, 0.015, 2)
        self.sites = {name: np.add(place, shift) for name, place in SITES.items()}
        self.drift_rates, self.drift_phases = rng.uniform(0.1, 0.5, 2), rng.uniform(0, 6.3, 2)
        self.tissue = self._draw_tissue(rng)
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        light = (1.05 - 0.3 * (x**2 + y**2)).clip(0, 1) * rng.uniform(0.85, 1.0)
        self.light = cv2.merge([(255 * light).astype(np.uint8)] * 3)
        spans = [(a.enters, a.gone) if cues else (a.start, a.end) for a in script.actions]
        self._spans = np.array(spans).reshape(-1, 2)
        self._progress = phase_progress(script.phases)

    def render(self, time: float) -> np.ndarray:
        """uint8 RGB [H, W, 3]."""
        drift = 0.03 * np.sin(self.drift_rates * time + self.drift_phases)
        move = np.column_stack([np.eye(2), drift * self.size])
        frame = cv2.warpAffine(self.tissue, move, self.size.tolist(), borderMode=cv2.BORDER_REFLECT)
        if self.script.looks is not None:
            place, colour = MARKS[int(self.script.looks[int(time)])]
            self._blob(frame, place + drift, (0.26, 0.16), colour)
        if self.script.steps is not None:
            second = int(time)
            radius = 0.12 + 0.25 * self._progress[second]
            self._blob(
                frame,
                np.add(drift, (0.5, 0.25)),
                (2 * radius, radius),
                _hue(self.script.phases[second]),
            )
            self._blob(
                frame, np.add(drift, (0.5, 0.85)), (0.3, 0.16), _hue(self.script.steps[second])
            )
        for index in np.flatnonzero((self._spans[:, 0] <= time) & (time < self._spans[:, 1])):
            self._draw_action(frame, self.script.actions[index], time, drift)
        return cv2.multiply(frame, self.light, scale=1 / 255)

    def _draw_tissue(self, rng: np.random.Generator) -> np.ndarray:
        width, height = self.size.tolist()
        tissue = np.full((height, width, 3), (190, 95, 90), np.uint8)
        organs = (
            ("liver", (1.0, 0.36), (115, 45, 50)),
            ("omentum", (0.7, 0.2), (220, 175, 95)),
            ("gallbladder", (0.3, 0.2), (175, 160, 135)),
        )
        for name, radii, colour in organs:
            stretched = np.multiply(radii, rng.uniform(0.85, 1.15, 2))
            self._blob(tissue, self.sites[name], stretched, colour, rng.uniform(-15, 15))
        for name, colour in (("cystic_duct", (215, 200, 160)), ("cystic_artery", (170, 30, 40))):
            self._line(tissue, self.sites["gallbladder"], self.sites[name] * 1.1, colour, 0.04)
        grain = sum(
            cv2.resize(rng.normal(0, spread, (cells, 2 * cells)), (width, height))
            for cells, spread in ((4, 0.07), (12, 0.05), (40, 0.03))
        )
        tinted = cv2.GaussianBlur(tissue, (0, 0), height / 60) * rng.uniform(0.92, 1.08, 3)
        return (tinted * (1 + np.asarray(grain)[..., None])).clip(0, 255).astype(np.uint8)

    def _draw_action(
        self, frame: np.ndarray, action: Action, time: float, drift: np.ndarray
    ) -> None:
        instrument, verb, target = action.parts
        colour, width, opening = INSTRUMENTS[instrument]
        port, site = np.array(PORTS[action.hand]), self.sites[target] + drift
        # Retracting lifts the tissue away from where it lies.
        goal = site + ((-0.12, -0.16) if verb == "retract" else (0, 0))
        moments = (action.enters, action.start, action.leaves, action.gone)
        reach = np.interp(time, moments, (0, 1, 1, 0)) if self.cues else 1.0
        is_working = action.start <= time < action.end
        size, rate = MOTIONS.get(verb, STILL) if is_working else STILL
        turn = 2 * np.pi * rate * time
        tip = port + (goal - port) * reach + size * np.array([np.cos(turn), np.sin(turn)])

        if is_working:
            self._draw_effect(frame, verb, target, site, tip)
        back = (port - goal) / np.linalg.norm(port - goal)
        self._line(frame, tip + 0.06 * back, tip + 2 * back, SHAFT, width)
        self._line(frame, tip + 0.06 * back, tip + 0.2 * back, colour, width)
        # Jaws are open on the way in and out, and close on the tissue.
        closing = abs(np.sin(turn)) if verb == "cut" else 0.15
        side = np.array([-back[1] * 0.6, back[0]]) * 0.12 * opening * (closing if reach == 1 else 1)
        for jaw in (side, -side):
            self._line(frame, tip + 0.07 * back, tip + jaw, colour, width / 2.5)

    def _draw_effect(
        self, frame: np.ndarray, verb: str, target: str, site: np.ndarray, tip: np.ndarray
    ) -> None:
        """What the work does to the tissue."""
        if verb == "pack" or target == "specimen_bag":
            self._blob(frame, site + 0.05, (0.24, 0.17), (205, 220, 235))
        if verb == "retract":
            self._line(frame, site, site - (0.12, 0.16), (200, 180, 150), 0.14)
        elif verb == "dissect":
            self._blob(frame, site, (0.09, 0.05), (240, 150, 140))
        elif verb == "coagulate":
            self._blob(frame, site, (0.1, 0.08), (255, 235, 130))
        elif verb == "clip":
            self._line(frame, site - (0.04, 0), site + np.array([0.04, 0]), (235, 235, 245), 0.04)
        elif verb == "aspirate":
            self._blob(frame, site, (0.2, 0.1), (110, 0, 10))
        elif verb == "irrigate":
            self._line(frame, tip, site - (0.16, 0.06), (170, 220, 255), 0.08)

    def _pixels(self, place: ArrayLike) -> list[int]:
        return np.rint(place * self.size * 2**_SUBPIXEL_BITS).astype(int).tolist()

    def _line(
        self, frame: np.ndarray, start: ArrayLike, end: ArrayLike, colour: Colour, width: float
    ) -> None:
        thickness = max(round(width * self.size[1]), 1)
        ends = self._pixels(start), self._pixels(end)
        cv2.line(frame, *ends, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _blob(
        self,
        frame: np.ndarray,
        centre: ArrayLike,
        radii: Sequence[float] | np.ndarray,
        colour: Colour,
        angle: float = 0,
    ) -> None:
        axes = [round(radius * self.size[1] * 2**_SUBPIXEL_BITS) for radius in radii]
        middle = self._pixels(centre)
        cv2.ellipse(frame, middle, axes, angle, 0, 360, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)

"""What happens in a synthetic cholecystectomy, and when."""

from dataclasses import dataclass

import numpy as np

from mmsurg.sources.public.cholect50_classes import TRIPLETS
from mmsurg.tasks import CLIP_SECONDS

PHASE_SHARES = (0.08, 0.26, 0.16, 0.2, 0.1, 0.14, 0.06)
# The two dissections look alike, and so do preparation and cleaning.
LOOKS, TROCAR_LOOK = (0, 1, 2, 1, 4, 0, 6), 5
_HOLD_BLADDER = ("grasper,retract,gallbladder", "grasper,grasp,gallbladder")
# For each hand and phase, the triplets that it may perform. Every verb occurs.
REPERTOIRE = {
    "left": (
        ("grasper,retract,liver", "grasper,grasp,omentum"),
        _HOLD_BLADDER,
        _HOLD_BLADDER,
        _HOLD_BLADDER,
        ("grasper,pack,gallbladder",),
        ("grasper,retract,liver",),
        ("grasper,grasp,specimen_bag",),
    ),
    "right": (
        ("hook,dissect,omentum", "scissors,cut,adhesion", "hook,null_verb,null_target"),
        (
            *("hook,dissect,cystic_duct", "hook,dissect,cystic_artery"),
            *("hook,dissect,cystic_plate", "bipolar,coagulate,cystic_pedicle"),
        ),
        (
            *("clipper,clip,cystic_duct", "clipper,clip,cystic_artery"),
            *("scissors,cut,cystic_duct", "scissors,cut,cystic_artery"),
        ),
        ("hook,dissect,gallbladder", "bipolar,coagulate,liver", "irrigator,aspirate,fluid"),
        ("irrigator,aspirate,fluid", "hook,null_verb,null_target"),
        ("bipolar,coagulate,liver", "irrigator,irrigate,liver", "irrigator,aspirate,fluid"),
        ("irrigator,irrigate,liver", "irrigator,null_verb,null_target"),
    ),
}
SHORTEST_ACTION, MEAN_EXTRA_ACTION = 6, 8
SHORTEST_PAUSE, MEAN_EXTRA_PAUSE = 7, 3
# Some starts and ends come with no warning, so that seeing the future is worth something.
UNANNOUNCED_SHARE = 0.2


@dataclass(frozen=True)
class Action:
    """A triplet, labelled on [start, end).

    Its instrument comes in from `enters` to the start, and goes out from `leaves` to `gone`.
    """

    hand: str
    triplet: int
    start: int
    end: int
    enters: float
    leaves: float
    gone: float

    @property
    def parts(self) -> list[str]:
        return TRIPLETS[self.triplet].split(",")


@dataclass(frozen=True)
class Script:
    phases: np.ndarray
    actions: list[Action]
    # For each second, which of the phases it looks like. None if the tissue shows no phase.
    looks: np.ndarray | None = None
    # With steps, the tissue shows the phase, how far along it is, and the step.
    steps: np.ndarray | None = None


def write_script(rng: np.random.Generator, seconds: int) -> Script:
    phases = _draw_phases(rng, seconds)
    return Script(phases, draw_actions(rng, phases))


def write_lookalike_script(
    rng: np.random.Generator, seconds: int, *, trocars: bool = False, recurring: bool = False
) -> Script:
    """The tissue shows the phase, but two pairs of phases look the same in every frame.

    `trocars` puts one more phase first. With `recurring`, cleaning comes back.
    """
    phases = _draw_phases(rng, seconds)
    if recurring:
        dissection = np.flatnonzero(phases == 3)
        phases[dissection[len(dissection) // 2 : len(dissection) * 3 // 4]] = 5
    looks = np.take(LOOKS, phases)
    if trocars:
        lead = round(seconds * rng.uniform(0.04, 0.08))
        rest = np.linspace(0, seconds - 1, seconds - lead).astype(int)
        phases, looks = (
            np.r_[[0] * lead, phases[rest] + 1],
            np.r_[[TROCAR_LOOK] * lead, looks[rest]],
        )
    return Script(phases, draw_actions(rng, looks), looks)


def draw_actions(rng: np.random.Generator, phases: np.ndarray) -> list[Action]:
    seconds = len(phases)
    changes: list[int] = []

    def next_change(after: int, shortest: int, mean_extra: int) -> int:
        # A geometric length has no memory: only the picture can tell that the end is near.
        time = after + shortest + int(rng.geometric(1 / (mean_extra + 1))) - 1
        # A change inside the current clip would be a cue too, so changes coincide or keep apart.
        while any(0 < abs(time - other) < CLIP_SECONDS for other in changes):
            time += 1
        changes.append(time)
        return time

    actions = []
    for hand, choices in REPERTOIRE.items():
        end = 0
        while (start := next_change(end, SHORTEST_PAUSE, MEAN_EXTRA_PAUSE)) < seconds:
            end = next_change(start, SHORTEST_ACTION, MEAN_EXTRA_ACTION)
            triplet = TRIPLETS.index(rng.choice(choices[phases[start]]))
            is_sudden, is_abrupt = rng.random(2) < UNANNOUNCED_SHARE
            enters = start - (1 if is_sudden else rng.uniform(4, 6))
            leaves, gone = (end, end + 3) if is_abrupt else (end - rng.uniform(3, 5), end + 1)
            actions.append(Action(hand, triplet, start, end, enters, leaves, gone))
    return actions


def _draw_phases(rng: np.random.Generator, seconds: int) -> np.ndarray:
    """As in Cholec80, preparation or cleaning may be missing, and cleaning may come early."""
    order = [0, 1, 2, 3, *((5, 4) if rng.random() < 0.3 else (4, 5)), 6]
    order = [phase for phase in order if phase not in (0, 5) or rng.random() > 0.15]
    lengths = np.take(PHASE_SHARES, order) * rng.lognormal(0, 0.35, len(order))
    ends = lengths.cumsum() / lengths.sum() * seconds
    return np.take(order, np.searchsorted(ends, np.arange(seconds) + 0.5))

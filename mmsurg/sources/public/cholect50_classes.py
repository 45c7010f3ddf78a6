"""CholecT50's classes (Nwoye et al. 2022), in the order of their ids."""

INSTRUMENTS = ("grasper", "bipolar", "hook", "scissors", "clipper", "irrigator")
VERBS = (
    *("grasp", "retract", "dissect", "coagulate", "clip"),
    *("cut", "aspirate", "irrigate", "pack", "null_verb"),
)
TARGETS = (
    *("gallbladder", "cystic_plate", "cystic_duct", "cystic_artery", "cystic_pedicle"),
    *("blood_vessel", "fluid", "abdominal_wall_cavity", "liver", "adhesion"),
    *("omentum", "peritoneum", "gut", "specimen_bag", "null_target"),
)
# Cholec80's spelling, so that a phase has one name in every dataset.
PHASES = (
    *("Preparation", "CalotTriangleDissection", "ClippingCutting", "GallbladderDissection"),
    *("GallbladderPackaging", "CleaningCoagulation", "GallbladderRetraction"),
)

_TARGET_IDS = {
    ("grasper", "dissect"): (1, 0, 10),
    ("grasper", "grasp"): (3, 2, 4, 1, 0, 12, 8, 10, 11, 13),
    ("grasper", "pack"): (0,),
    ("grasper", "retract"): (2, 4, 1, 0, 12, 8, 10, 11),
    ("bipolar", "coagulate"): (7, 5, 3, 2, 4, 1, 0, 8, 10, 11),
    ("bipolar", "dissect"): (9, 3, 2, 1, 0, 10),
    ("bipolar", "grasp"): (1, 8, 13),
    ("bipolar", "retract"): (2, 4, 0, 8, 10),
    ("hook", "coagulate"): (5, 3, 2, 4, 1, 0, 8, 10),
    ("hook", "cut"): (5, 11),
    ("hook", "dissect"): (5, 3, 2, 1, 0, 10, 11),
    ("hook", "retract"): (0, 8),
    ("scissors", "coagulate"): (10,),
    ("scissors", "cut"): (9, 5, 3, 2, 1, 8, 10, 11),
    ("scissors", "dissect"): (1, 0, 10),
    ("clipper", "clip"): (5, 3, 2, 4, 1),
    ("irrigator", "aspirate"): (6,),
    ("irrigator", "dissect"): (2, 4, 1, 0, 10),
    ("irrigator", "irrigate"): (7, 4, 8),
    ("irrigator", "retract"): (0, 8, 10),
    **{(instrument, "null_verb"): (14,) for instrument in INSTRUMENTS},
}
TRIPLET_PARTS = tuple(
    (INSTRUMENTS.index(instrument), VERBS.index(verb), target)
    for (instrument, verb), targets in _TARGET_IDS.items()
    for target in targets
)
TRIPLETS = tuple(f"{INSTRUMENTS[i]},{VERBS[v]},{TARGETS[t]}" for i, v, t in TRIPLET_PARTS)

CLASSES: dict[str, tuple[str, ...]] = {
    "triplet": TRIPLETS,
    "instrument": INSTRUMENTS,
    "verb": VERBS,
    "target": TARGETS,
    "phase": PHASES,
}

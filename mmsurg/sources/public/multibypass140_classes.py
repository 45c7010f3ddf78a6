"""MultiBypass140's classes (Lavanchy et al. 2024) in the order of their ids, and its fold 0."""

PHASES = (
    *("preparation", "gastric_pouch_creation", "omentum_division"),
    *("gastrojejunal_anastomosis", "anastomosis_test", "jejunal_separation"),
    *("closure_petersen_space", "jejunojejunal_anastomosis", "closure_mesenteric_defect"),
    *("cleaning_coagulation", "disassembling", "other_intervention"),
)
_STEPS = (
    *("null_step", "cavity_exploration", "trocar_placement", "retractor_placement"),
    *("crura_dissection", "his_angle_dissection", "horizontal_stapling"),
    *("retrogastric_dissection", "vertical_stapling", "gastric_remnant_reinforcement"),
    *("gastric_pouch_reinforcement", "gastric_opening", "omental_lifting", "omental_section"),
    *("adhesiolysis", "treitz_angle_identification", "biliary_limb_measurement"),
    *("jejunum_opening", "gastrojejunal_stapling", "gastrojejunal_defect_closing"),
    *("mesenteric_opening", "jejunal_section", "gastric_tube_placement", "jejunal_clamping"),
    *("ink_injection", "visual_assessment", "gastrojejunal_anastomosis_reinforcement"),
    *("petersen_space_exposure", "petersen_space_closing", "biliary_limb_opening"),
    *("alimentary_limb_measurement", "alimentary_limb_opening", "jejunojejunal_stapling"),
    *("jejunojejunal_defect_closing", "jejunojejunal_anastomosis_reinforcement"),
    *("staple_line_reinforcement", "mesenteric_defect_exposure", "mesenteric_defect_closing"),
    *("anastomosis_fixation", "coagulation", "irrigation_aspiration", "parietal_closure"),
    *("trocar_removal", "calibration", "drainage_insertion", "specimen_retrieval"),
)
STEPS = tuple(f"s{index}_{name}" for index, name in enumerate(_STEPS))

# Each centre's validation and test videos. The rest of its 70 train.
FOLD_0 = {
    "bern": {
        "val": (3, 12, 17, 25, 27, 28, 35, 49, 56, 69),
        "test": (2, 4, 10, 11, 16, 20, 21, 29, 32, 33, 34, 37, 39, 45, 54, 55, 58, 62, 66, 70),
    },
    "strasbourg": {
        "val": (9, 20, 31, 33, 41, 43, 50, 55, 60, 61),
        "test": (2, 6, 12, 13, 16, 21, 24, 25, 26, 30, 32, 38, 46, 51, 52, 58, 59, 66, 68, 70),
    },
}

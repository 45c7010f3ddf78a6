"""Scores as plain functions, and thin mmengine metrics over them."""

from mmsurg.evaluation.forecast_metric import ForecastMetric
from mmsurg.evaluation.label_table import label_table_probabilities
from mmsurg.evaluation.metrics import (
    AnticipationMetric,
    RSDMetric,
    StateChangeMetric,
    TransitionMetric,
)
from mmsurg.evaluation.phase import Timeline, phase_scores
from mmsurg.evaluation.phase_metric import PhaseMetric
from mmsurg.evaluation.phase_tables import score_tables
from mmsurg.evaluation.prediction_files import score_folders
from mmsurg.evaluation.results import Results
from mmsurg.evaluation.segments import segment_scores
from mmsurg.evaluation.state_change import state_change_scores

__all__ = [
    "AnticipationMetric",
    "ForecastMetric",
    "PhaseMetric",
    "RSDMetric",
    "Results",
    "StateChangeMetric",
    "Timeline",
    "TransitionMetric",
    "label_table_probabilities",
    "phase_scores",
    "score_folders",
    "score_tables",
    "segment_scores",
    "state_change_scores",
]

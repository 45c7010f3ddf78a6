"""Scores as plain functions, and thin mmengine metrics over them."""

from mmsurg.evaluation.label_table import label_table_probabilities
from mmsurg.evaluation.metrics import StateChangeMetric
from mmsurg.evaluation.state_change import state_change_scores

__all__ = ["StateChangeMetric", "label_table_probabilities", "state_change_scores"]

"""mmengine metrics, the results that they save, and scoring files of predictions."""

from mmsurg.evaluation.folder_scores import score_folders
from mmsurg.evaluation.forecast_metric import ForecastMetric
from mmsurg.evaluation.label_table import label_table_probabilities
from mmsurg.evaluation.metrics import AnticipationMetric, TaskMetric
from mmsurg.evaluation.phase_metric import PhaseMetric
from mmsurg.evaluation.results import Results
from mmsurg.reporting.phase_tables import score_tables
from mmsurg.scores.phase import Timeline, phase_scores
from mmsurg.scores.segments import segment_scores
from mmsurg.scores.state_change import state_change_scores

"""mmsurg: the mmaction2 plugin for surgical video.

Importing it repairs mmaction2 and mmengine, and registers every part in mmaction2's registries.
"""

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError
from mmsurg.version import __version__

with collector_paused():
    # The repairs come first: mmaction2's models do not import without them.
    from mmsurg import upstream

    # isort: split
    from mmsurg import config, datasets, engine, evaluation, models, stages, tasks, visualization
    from mmsurg.prediction.predictor import Predictor

from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.tasks import phase_progress, runs


def test_progress_runs_through_a_hole_and_restarts_when_a_phase_returns():
    labels = np.array([-1, 0, 0, -1, -1, 0, 1, 0, 0, 0, -1])
    assert phase_progress(labels).tolist() == [-1, 0, 0.25, -1, -1, 1, 0, 0, 0.5, 1, -1]


@given(st.lists(st.integers(-1, 2)))
def test_runs_equal_groupby(labels):
    starts, ends = runs(np.array(labels))
    assert (ends - starts).tolist() == [len(list(group)) for _, group in groupby(labels)]
    assert ((phase_progress(np.array(labels, int)) >= 0) == (np.array(labels) >= 0)).all()

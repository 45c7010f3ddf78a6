"""The rules that keep a task in one file, and a model's parts behind their interfaces."""

import ast

import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.tasks import TASKS, Setting, SlidingWindowSampler
from tests.helpers import REPO


def nodes(*, outside):
    for file in REPO.glob("mmsurg/**/*.py"):
        if outside not in file.parts:
            yield from ((file.name, node) for node in ast.walk(ast.parse(file.read_bytes())))


def test_no_module_outside_tasks_compares_a_tasks_name():
    found = [
        (file, text)
        for file, node in nodes(outside="tasks")
        if isinstance(node, ast.Compare) and "task" in (text := ast.unparse(node)).lower()
        if any(isinstance(part, ast.Constant) and part.value in TASKS for part in ast.walk(node))
    ]
    assert found == []


def test_no_part_is_probed_for_its_attributes():
    calls = [node for _, node in nodes(outside="upstream") if isinstance(node, ast.Call)]
    probed = {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) == "hasattr"}
    assert probed <= {"os"}


def test_a_clips_class_is_refused_on_a_multi_label_track():
    tools, setting = {"tool": np.ones((60, 2), int)}, Setting("tool", {"tool": ["a", "b"]})
    with pytest.raises(UserError, match="tool gives a second several labels"):
        SlidingWindowSampler(target="class")(tools, np.ones(60, bool), setting)

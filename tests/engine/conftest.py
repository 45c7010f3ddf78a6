from types import SimpleNamespace

import pytest

from mmsurg.apis import train
from mmsurg.checkpoints import RunFolder
from tests.helpers import tiny_config


@pytest.fixture(scope="session")
def trained(phantom, tmp_path_factory):
    """A student and its teacher. Tests must not change them."""
    folder = tmp_path_factory.mktemp("trained")
    places = {"work_dir": str(folder / "run"), "stages_dir": str(folder / "stages")}
    student = train(tiny_config(phantom, options=places))
    return SimpleNamespace(
        student=student, teacher=RunFolder(student.parent).stage_paths()["teacher"]
    )

"""Each fault is shown in a fresh process without mmsurg, and then mended."""

import sys
from importlib.metadata import requires
from unittest import mock

import mmaction
import pytest

from mmsurg.upstream import desktop_opencv, missing_drn
from mmsurg.upstream.mamba_import import triton_scan
from tests.helpers import REPO, run


def only(repair):
    return f"import runpy; runpy.run_path('{REPO}/mmsurg/upstream/{repair}.py')['apply']()"


def test_mmaction_models_import_only_with_both_repairs():
    pytest.importorskip("transformers")
    without_drn = run("-c", "import mmaction.models", check=False).stdout
    assert "No module named 'mmaction.models.localizers.drn'" in without_drn
    beside_transformers = run("-c", f"{only('missing_drn')}; import mmaction.models", check=False)
    assert "vindlu" in beside_transformers.stdout and "ImportError" in beside_transformers.stdout
    assert "MultiScaleDeformableAttention" in without_drn
    mended = run("-c", "import mmsurg; from mmaction.models import BMN; print(BMN.__name__)")
    assert mended.stdout == "BMN\n"


def test_a_source_install_of_mmaction2_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "models" / "localizers" / "drn").mkdir(parents=True)
    monkeypatch.setattr(mmaction, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.delitem(sys.modules, missing_drn.PACKAGE)
    missing_drn.apply()
    assert missing_drn.PACKAGE not in sys.modules


def test_we_declare_what_mmaction2_forgot():
    assert not any("importlib" in line for line in requires("mmaction2") or ())
    assert any("importlib_metadata" in line for line in requires("mmsurg"))


def test_a_missing_libgl_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2")
    with pytest.raises(SystemExit, match=r"libgl1.*opencv-python-headless"):
        desktop_opencv.require_working_opencv()


@pytest.mark.parametrize("is_recent", [True, False])
def test_mambas_scan_imports_without_its_cuda_extension(tmp_path, monkeypatch, is_recent):
    files = {
        "__init__.py": "import selective_scan_cuda",
        "ops/triton/ssd_combined.py": "mamba_chunk_scan_combined = 'the scan'",
        "utils/determinism.py" if is_recent else "utils/other.py": "",
    }
    for name, text in files.items():
        (tmp_path / "mamba_ssm" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mamba_ssm" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.dict(sys.modules):
        for name in [name for name in sys.modules if name.startswith("mamba_ssm")]:
            del sys.modules[name]
        assert triton_scan.__wrapped__() == ("the scan" if is_recent else None)
        with pytest.raises(ImportError, match="selective_scan_cuda"):
            import mamba_ssm  # noqa: F401

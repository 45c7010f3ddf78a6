import os
import shutil
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest
import torch
from hypothesis import HealthCheck, settings
from mmengine import DefaultScope

from mmsurg.phantom import write_phantom

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
DefaultScope.get_instance("tests", scope_name="mmaction")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMSURG_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TORCH_HOME", str(tmp_path_factory.mktemp("torch")))
        patch.delenv("MMSURG_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MMSURG_TEST_DATA")
    path = Path(__file__).parents[1] / (folder or "")
    if not folder or not path.is_dir():
        pytest.skip("MMSURG_TEST_DATA does not name the folder of real test data")
    return path.resolve()


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """VID01 and VID02 train, VID08 validates, VID06 tests. Tests must not change it."""
    root = tmp_path_factory.mktemp("data") / "cholect50"
    write_phantom("cholect50", root, videos=4, seconds=70, height=36)
    return root


@pytest.fixture
def own_phantom(phantom, tmp_path):
    return Path(shutil.copytree(phantom, tmp_path / "data" / "cholect50"))


@pytest.fixture(scope="session")
def phase_phantom(tmp_path_factory):
    """Cholec80's frames release: video01 and 02 train, 41 validates, 49 tests. Do not change it."""
    root = tmp_path_factory.mktemp("data") / "cholec80"
    write_phantom("cholec80", root, videos=4, seconds=40, height=18, mp4=False)
    return root


@pytest.fixture(scope="session")
def swin_file():
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("timm/swin_tiny_patch4_window7_224.ms_in1k", "model.safetensors")
    except Exception as error:
        pytest.skip(f"Swin-T's weights cannot be fetched: {error}")


@pytest.fixture
def serve(monkeypatch):
    """`with serve(folder) as address` puts a folder on this machine's loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    @contextmanager
    def serving(folder):
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        with HTTPServer(("127.0.0.1", 0), handler) as server:
            Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}"
            server.shutdown()

    return serving

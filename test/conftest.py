import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
pytest.register_assert_rewrite("harness", "tf_harness", "tflite_builder")


@pytest.fixture(autouse=True, scope="session")
def with_own_cache(tmp_path_factory):
    os.environ["LATHE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, so it can use plain file names."""
    monkeypatch.chdir(tmp_path)

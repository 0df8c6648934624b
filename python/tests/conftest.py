import os
import tempfile

import lathe
import pytest
from hypothesis import HealthCheck, configuration, settings

DEVICE = os.environ.get("LATHE_TEST_DEVICE", "cpu")

# Each new problem on Vulkan is a compile.
settings.register_profile(
    "lathe",
    max_examples=150 if DEVICE == "cpu" else 6,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("lathe")
notes_of_hypothesis = tempfile.TemporaryDirectory()
configuration.set_hypothesis_home_dir(notes_of_hypothesis.name)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def device():
    return lathe.Device(DEVICE)

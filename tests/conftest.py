import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build() -> Path:
    """The build folder, which CTest names."""
    return Path(os.environ.get("LATHE_BUILD", "build")).resolve()

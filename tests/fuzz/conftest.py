import os

import pytest


@pytest.fixture(scope="session")
def rounds():
    """FUZZ=100 makes every test here that many times as long."""
    return int(os.environ.get("FUZZ", "1"))

import os
import tempfile

import pytest


@pytest.fixture(autouse=True)
def own_temp_folder(scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])

from tests.support.loops import FIX, busy, lap, make  # noqa: F401

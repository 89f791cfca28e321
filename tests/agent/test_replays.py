"""Sessions in which a real small model went wrong, from `benchmarks.tasks`."""

from pathlib import Path

import pytest

from agent_tui.testing import replay


@pytest.mark.parametrize(
    ("name", "calls", "detectors", "stop"),
    [
        ("reads-in-a-circle", 3, ["cycle", "wrap_up"], "max_steps"),
        ("writes-the-same-again", 4, ["wrap_up", "cycle"], "max_steps"),
        ("cut-in-a-batch-of-calls", 4, [], "max_tokens"),
        ("reads-a-folder", 4, ["wrap_up"], "stuck"),
        # The recording ends where the model would have been asked to write the file.
        ("only-shows-the-code", 0, ["pasted_code"], "error"),
    ],
)
def test_a_real_failure_is_caught(name, calls, detectors, stop):
    [turn] = replay(Path(__file__).parent / "replays" / f"{name}.jsonl").turns
    assert (len(turn.calls), turn.detectors, turn.stop) == (calls, detectors, stop)

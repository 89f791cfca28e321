import os

import pytest

from agent_tui._system.git import run_git
from agent_tui._system.piped_process import PipedProcess
from agent_tui._system.process import Collected
from agent_tui._system.project_files import file_names
from agent_tui._system.stamps import file_stamp, is_settled, stored_stamp
from tests.support.files import put


async def start(folder, line, errors):
    command = ["/bin/sh", "-c", line]
    return await PipedProcess.start(command, cwd=folder, environment=os.environ, errors=errors, line_limit=1000)


async def test_output_ends_although_a_child_of_the_program_holds_the_pipe(tmp_path):
    errors = Collected()
    process = await start(tmp_path, "sleep 600 & cat; echo bad >&2; exit 3", errors)
    process.write(b"hello\n")
    process.input.close()
    assert await process.output.read() == b"hello\n"
    await process.close()
    assert (process.exited.result(), errors.tail) == (3, b"bad\n")


async def test_closing_ends_a_program_that_never_reads_its_input(tmp_path):
    process = await start(tmp_path, "sleep 600", Collected())
    process.write(bytes(1_000_000))
    await process.close()
    await process.close()
    assert process.gone.done()


def test_missing_git_is_a_status_and_not_an_exception(tmp_path, monkeypatch):
    assert run_git("config", "a.b", cwd=tmp_path, settings=["a.b=c"], user_settings=False).output == b"c\n"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_git("status", cwd=tmp_path).status == 127


def test_a_relative_path_entry_does_not_find_git_in_the_folder_where_it_runs(tmp_path, monkeypatch):
    for name in ("ours", "theirs"):
        program = tmp_path / name / "bin/git"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho {name}\n")
        program.chmod(0o755)
    monkeypatch.chdir(tmp_path / "ours")
    monkeypatch.setenv("PATH", "bin")
    assert run_git("status", cwd=tmp_path / "theirs").output == b"ours\n"


def test_a_stamp_is_not_trusted_within_the_tick_of_its_change(tmp_path):
    path = tmp_path / "file"
    assert stored_stamp(path) == ""
    path.write_text("a")
    info = path.stat()
    assert not is_settled(info, now_ns=info.st_ctime_ns + 1000)
    assert is_settled(info, now_ns=info.st_ctime_ns + 3_000_000_000)
    path.write_text("ab")
    assert file_stamp(path.stat()) != file_stamp(info)


@pytest.mark.parametrize("invalid", ["[z-a]", "windows\\", "!"])
def test_an_invalid_line_of_an_ignore_file_costs_none_of_the_others(folder, invalid):
    put(folder, {".gitignore": f"{invalid}\n*.log\n", "a.log": "", "b": ""})
    assert list(file_names(folder)) == [".gitignore", "b"]

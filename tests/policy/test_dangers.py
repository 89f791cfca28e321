"""Only judges: no line in this file is ever run."""

import pytest

from agent_tui._policy.dangers import destroys, reaches_out
from agent_tui._policy.shell import parse_line


@pytest.mark.parametrize(
    "command",
    [
        "rm a", "/bin/rm -rf a", "shred a", "truncate -s0 a", "dd of=a", "find . -delete", "rsync -a --delete a/ b",
        "git clean -fdx", "git reset --hard", "git -C a -c x=y reset HEAD~ --hard", "git checkout .",
        "git checkout main -- a", "git restore a", "git restore --staged --worktree a", "git stash drop",
        "git branch -D a", "git push", "git switch -f a", "make && rm a", "echo $(rm a)", "X=1 env Y=2 nice -n 3 rm a",
        "ls | xargs -n 1 rm", "timeout -s KILL 5 rm a", "flock lock rm a", "find . -exec ls {} + -exec rm {} +",
        "find . -exec env ls {} + -exec rm {} +", "sh -c 'rm a'", 'bash -ec "cd $X && rm a"', "uv run rm a",
        "ls | xargs sh -c 'git clean -f'", "bash <<EOF\nrm a\nEOF", "sh <<< 'rm a'", "eval rm a", "watch -n1 'rm a'",
        "for f in *; do rm $f; done", "npx rimraf a", "wrapper git reset --hard", "wrapper rm -rf a",
        "git checkout $FILE", "git checkout -p", "git checkout '*.py'",
    ],
)  # fmt: skip
def test_a_known_destructive_command_is_found_wherever_it_stands(folder, command):
    assert any(map(destroys, parse_line(command, folder).parts))


@pytest.mark.parametrize(
    "command",
    [
        "docker ps", "psql -c 'select 1'", "mysql", "redis-cli ping", "systemctl stop a", "kubectl get pods", "ssh a",
        "curl --unix-socket a.sock a", "tmux ls", "kill %1", "sudo ls", "git push", "npm publish", "rsync a b:c",
        "ls | xargs docker rm", "sh -c 'pg_dump a > b'", "timeout 5 psql", "echo > /dev/tcp/a.invalid/1",
        "wrapper git push", "wrapper exec -- gh pr merge", "mvn deploy", "tool db push", "git subtree push a",
    ],
)  # fmt: skip
def test_a_known_client_of_a_service_is_found_wherever_it_stands(folder, command):
    assert reaches_out(parse_line(command, folder))


@pytest.mark.parametrize(
    "command",
    [
        "pytest -k rm", "echo rm docker", "command -v rm docker", "git commit -m 'rm --hard'", "git reset a",
        "git checkout -b a", "git switch a", "git restore --staged a", "git clean -n", "git stash", "git branch a",
        "mv a b", "sed -i s/rm/kill/ a", "ls | xargs touch rm", "find . -name rm -exec touch {} +", "docker --version",
        "uv run pytest -k kill", "timeout 5 make docker", "rsync -a a b", "npm test",
        "git checkout main", "git rm --cached a", "git stash push", "pytest -k push", "mkdir deploy",
        "cat > a <<EOF\nrm a\nEOF",
    ],
)  # fmt: skip
def test_other_commands_are_neither(folder, command):
    line = parse_line(command, folder)
    assert not any(map(destroys, line.parts))
    assert reaches_out(line) is None

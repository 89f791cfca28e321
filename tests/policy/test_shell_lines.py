import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui._config.settings import load_config
from agent_tui._policy.policy import Policy
from agent_tui._policy.shell import parse_line
from agent_tui._protocol.effects import Intent
from agent_tui._system.folder import Folder
from tests.support.files import put


@pytest.fixture
def judge(home, folder, outside):
    """Only judges: no line in this file is ever run."""
    put(folder, {"a.txt": "", "src/b.py": "", ".env": "A=1", "odd/-o": "", ".git/config": ""})
    (folder / "way-out").symlink_to(outside)

    def judge(command, **options):
        options = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
        line = parse_line(command, folder)
        policy = Policy(load_config(home, folder, options), Folder(folder, private=(home.data,)))
        return policy.judge(Intent("shell", "read" if line.only_reads else "destructive", command, shell=line))

    return judge


@pytest.mark.parametrize(
    "command",
    [
        "git log | head", "ls 2>&1", "ls -la src 2>/dev/null || true", "cat a.txt | sort | uniq -c | wc -l",
        "git status --short && git diff --stat", "git -C src log --oneline -n 5", "git --no-pager show HEAD~1",
        "git branch -a", "git branch --list 'f*'", "git stash list", "git log @{u}..", "grep -rn 'a|b$' src",
        'grep -n "x$" a.txt', "rg -n foo --type py", "grep / a.txt", "find . -name '*.py' -type f", "wc -l src/*.py",
        "sed -n '1,20p' a.txt", "sed 's/a/b/g' a.txt", "awk '{print $1}' a.txt", "cd src && ls && cat ../a.txt",
        "(cd src; ls)", "echo $HOME", 'echo "in $(pwd)"', "echo hi >&2", "wc -l < a.txt", "LC_ALL=C sort a.txt",
        "cat <<'EOF'\n$(rm a.txt)\nEOF", "ls # rm a.txt", "[ -f a.txt ] && cat a.txt", "cat .env", "python3 --version",
        "ls \\\n  src", "echo 'a > b'", "tr / _ < a.txt", "sleep 1 & echo ok", "head -n 3 a.txt; tail -3 a.txt",
        "cd src && cat b.py 2>&1", "cut -d, -f1 a.txt", "ls -la .", "find . -name '*.py' | xargs wc -l",
        "find src -exec wc -l {} +", "find . -type f -name '*.py' -exec grep -n x {} \\;", "ls *.{txt,md}", "ls $PWD",
        'for f in src/*.py; do wc -l "$f"; sed -n 1p $f; done', "[[ -f a.txt ]]", "time ls", "timeout 5 cat a.txt",
        "sed -n -e 1p a.txt", "sed 's|a|b|' a.txt", "awk -F ',' '/foo/ {print $2}' a.txt", "git config user.name",
        "ps aux", "python3 -V", "npm --version", "date -Iseconds", "grep -eREADME a.txt", "git diff --text",
        "xxd -l 64 a.txt", "uniq -f 1 a.txt", "cat .env | head -n 2", "grep -r x src | cut -d: -f1", "grep -rn x .",
        "node -v", "go version", "java -version", "find . | xargs grep x", "find . | xargs cat",
        "git ls-files '*.py' | sort | head -5 | xargs grep -n x", "find src -print0 2>/dev/null | xargs -0 head -1",
        "awk '{s += $1} END {print s}' a.txt", "cd src && ls 2>&1 | head && cat ../a.txt",
        "awk -F, -v n=2 '$n > 5 && /x/ {c[$1]++} END {for (k in c) print k}' a.txt",
        "awk '{printf \"%s|%s\\n\", $1, $2}' a.txt", "cat /usr/include/stdio.h", "cd src || exit\ncat ../a.txt",
    ],
)  # fmt: skip
def test_plain_reading_never_asks(judge, command):
    assert judge(command).action == "allow"
    assert judge(command, read_only=True).action == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "rm a.txt", "echo x > a.txt", "echo x >> a.txt",
        "ls &> a.txt", "ls >& a.txt", "ls >| a.txt", "> a.txt",
        "ls <> new",
        "ls; rm a.txt", "ls\nrm a.txt", "ls && rm a.txt", "ls & rm a.txt", "ls | tee new", "ls | xargs rm",
        "echo $(rm a.txt)", "echo `rm a.txt`", 'echo "${x:-$(rm a.txt)}"', "cat <(rm a.txt)", "ls > >(tee new)",
        "cat <<EOF\n`rm a.txt`\nEOF", "cat <<EOF > a.txt\nx\nEOF",
        "cat <<EOF | sh\nrm a.txt\nEOF", "cat <<< $(rm a.txt)",
        "find . -delete", "find . -exec rm {} +", "find . -fprint new", "find . -de\\\nlete", "find . '-del'ete",
        "find . -{delete,print}", "find . $'-delete'", "sort -o a.txt a.txt", "sort -uoa.txt", "sort --outp=a.txt",
        "sort --compress-program=sh a.txt", "cd odd && sort *", "uniq a.txt new", "sed -i s/a/b/ a.txt",
        "sed -n 'w new' a.txt", "sed 's/a/b/e' a.txt", "sed -n p a.txt -i", "awk 'BEGIN{system(\"x\")}'",
        "awk '{print > \"new\"}'", "rg --pre sh x", "git diff --output=new", "git -c core.pager=sh log",
        "git branch new", "git branch -D main", "git tag v1", "git stash", "git config a.b c",
        "git reflog expire --all",
        "git grep -Osh x", "git remote add a b", "git reset --hard", "PATH=. ls", "PATH=.; ls", "export PATH=.; ls",
        "GIT_EXTERNAL_DIFF=sh git diff", "./ls", "env rm a.txt", "command rm a.txt", "time rm a.txt", "$X a.txt",
        "ls() { rm a.txt; }; ls", "for PATH in .; do ls; done", "printf -v PATH .", "test -v 'a[$(x)]'",
        "echo $((x))", "((x))", "[[ -v x ]]", "cat $FILE", "bash -c ls", "date -s now", "ls 'unclosed", "ls\rrm",
        "echo x > $F", "xxd a.txt new", "tree -o new", "base64 .env", "cut -c3- .env", "rev < .env",
        "git show HEAD:.env", "sort 2>/dev/null -o new", "if true; then rm a.txt; fi", "! rm a.txt", "{ rm a.txt; }",
        "cat .env | cut -d= -f2", "cat .env | tr a b", "grep -ro '=.*' .", "grep -r = . | rev", "time rm a.txt",
        "timeout 5 rm a.txt", "echo x | xargs wc", "cat a.txt | xargs cat", "find . -exec grep x {} +",
        "xxd -l 1 a.txt new", "python3 -v", "find . | xargs sort", "find . | xargs cat | base64", "find .; xargs cat",
        "find . | sort a.txt | xargs cat", "awk '{print | \"sh\"}'", "awk '{print \";\" > \"new\"}'",
        "awk '/\"/ {print > \"new\"}'", "awk 'BEGIN {getline x < \"f\"}'", "awk 'BEGIN {ARGV[1] = \"f\"} 1' a.txt",
        "cat .env > new", "echo > ./-x", "echo x > .mcp.json", "echo x > way-out/new", "cd src && git diff > new",
        "find . -exec wc {} + -delete", "find . -exec wc {} ';' -exec rm {} +", "sed -e p -e 'w new' a.txt",
        "for s in p 'w new'; do sed \"$s\" a.txt; done", 'for f in a.txt -o; do sort "$f" new; done', "ps eww",
        'for f in $(ls); do cat "$f"; done', "sed 's|a|b|w new' a.txt", "git config a.b c", "uniq a.txt{,.new}",
    ],
)  # fmt: skip
def test_anything_not_known_to_be_harmless_asks(judge, command):
    assert judge(command).action == "ask"
    assert judge(command, read_only=True).action == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "cat ../outside/private.txt", "cat way-out/private.txt", "cat way-*/p*", "ls ~", "ls ..", "cd .. && ls",
        "cd; ls", "wc < ../outside/private.txt", "grep -f../outside/private.txt a.txt", "grep -R x .",
        "grep --file=../outside/private.txt a.txt", "grep -ex ../outside/private.txt", "git -C ../outside log",
        "cd src; cd ..; cat ../outside/private.txt", "cat .*/outside/private.txt", "cat {..,.}/outside/private.txt",
        'for f in a.txt ../outside/*; do cat "$f"; done', "cat $PWD/../outside/private.txt", "time ls ..",
        "find .. -type f -exec grep x {} +",
    ],
)  # fmt: skip
def test_reading_outside_the_folder_asks(judge, command):
    assert judge(command).action == "ask"


@pytest.mark.parametrize("command", ["cat > new.txt <<EOF\nx\nEOF", "echo x >> src/new", "git diff > new.patch"])
def test_making_a_new_file_asks_no_more_than_write_file_does(judge, command):
    assert judge(command).action == "allow"
    assert judge(command, ask_writes=True).action == "ask"
    assert judge(command, deny=["write_file"]).action == "ask"
    assert judge(command, read_only=True).action == "deny"


def test_xargs_does_not_read_through_a_link_unasked(judge, folder, outside):
    (folder / "src/link.py").symlink_to(outside / "private.txt")
    assert "outside the folder" in judge("find src | xargs grep x").reason


@pytest.mark.parametrize(
    ("rule", "command", "action"),
    [
        ("shell(pytest *)", "pytest -q 2>&1 | tail", "allow"),
        ("shell(pytest *)", "cd src && pytest", "allow"),
        ("shell(pytest *)", "pytest; rm a.txt", "ask"),
        ("shell(pytest *)", "pytest $(rm a.txt)", "ask"),
        ("shell(pytest *)", "pytest > a.txt", "ask"),
        ("shell(pytest *)", "LD_PRELOAD=x pytest", "ask"),
        ("shell(pytest *)", "pytest ../outside", "ask"),
        ("shell(pytest)", "pytest -x", "ask"),
        ("shell(python -m pytest *)", ".venv/bin/python -m pytest", "allow"),
        ("shell(.venv/bin/python -m pytest *)", "python3 -m pytest -q", "allow"),
        ("shell(tsc *)", "./node_modules/.bin/tsc -b", "allow"),
        ("shell(pytest *)", "src/pytest", "ask"),
        ("shell(git commit *)", "git reset --hard", "ask"),
        ("shell(cp *)", "cp a.txt .git/config", "ask"),
        ("shell", "ls 2>&1 > out; x=1; rm out", "allow"),
        ("shell", "echo x > .git/hooks/pre-commit", "ask"),
        ("shell", "touch ../outside/new", "ask"),
        ("read(../outside/**)", "cat way-out/private.txt", "allow"),
    ],
)
def test_an_allow_rule_covers_its_own_part_and_no_more(judge, rule, command, action):
    assert judge(command, allow=[rule]).action == action


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        *(("shell(rm *)", line) for line in (
            "rm a.txt", "ls && rm a.txt", "/bin/rm a.txt", "\\rm a.txt", "X=1 rm a.txt", "sudo -n rm a.txt",
            "ls | xargs rm", "echo $(rm a.txt)", "bash -c 'ls; rm a.txt'", "eval 'rm a.txt'", "find . -exec rm {} +",
            "wrapper rm -f a.txt", "for f in a; do rm $f; done", "f() { rm a.txt; }; f",
        )),
        ("shell(git push *)", "git -C . push origin"),
        ("shell(rm:*)", "ls && rm a.txt"),
        ("read(src/**)", "cat src/b.py"),
        ("read_file(*.py)", "head src/*"),
        ("write(a.txt)", "echo x > a.txt"),
    ],
)  # fmt: skip
def test_a_deny_rule_outranks_every_grant(judge, rule, command):
    decision = judge(command, allow=["shell"], deny=[rule], approve="all")
    assert decision.action == "deny"
    assert rule in decision.reason


@pytest.mark.parametrize(
    ("command", "scopes"),
    [
        ("git commit -m 'One'", [("shell(git commit *)",), ("shell(git commit -m One)",)]),
        ("npm run build | tail", [("shell(npm run build *)",), ("shell(npm run build)",)]),
        ("python3 -m pytest -x", [("shell(python3 -m pytest *)",), ("shell(python3 -m pytest -x)",)]),
        ("rm a.txt", [("shell(rm a.txt)",)]),
        ("rm *", [("shell(= rm *)",)]),
        ("git reset --hard", [("shell(git reset --hard)",)]),
        ("git diff --output=x", [("shell(git diff --output=x)",)]),
        ("python3 -c 'print(1)'", [("shell(python3 -c 'print(1)')",)]),
        ("echo x > a.txt", [("shell(= echo x > a.txt)",)]),
    ],
)
def test_a_card_offers_a_sub_command_only_where_that_is_safe(judge, command, scopes):
    assert [scope.rules for scope in judge(command).scopes] == scopes
    for rules in scopes:
        assert judge(command, allow=rules).action == "allow"


@pytest.mark.parametrize(
    "form",
    ["python3 - <<EOF\n{}\nEOF", "python3 <<EOF\n{}\nEOF", "echo {} | node", "bash -s <<< {}", "uv run python - <<< {}",
     "sqlite3 a.db <<< {}", "python3 -W ignore /dev/stdin <<< {}", "docker exec -i box sh <<< {}", "python3 -c {}",
     "npx tsx -e {}", "deno eval {}", "gh api user -X {}"],
)  # fmt: skip
def test_trust_never_covers_another_script(judge, form):
    scopes = judge(form.format("one")).scopes
    assert scopes
    for scope in scopes:
        assert scope.words.startswith("exactly")
        assert judge(form.format("one"), allow=scope.rules).action == "allow"
        assert judge(form.format("two"), allow=scope.rules).action == "ask"


def test_the_reading_subcommands_of_gh_can_be_trusted_together(judge):
    widest, narrower, _ = judge("gh pr view 3 | head").scopes
    assert (widest.words, narrower.words) == ("the reading subcommands of `gh`", "`gh pr view` with any arguments")
    lines = ("gh issue list -L 5", "gh run view 1 --log", "gh pr merge 3", "gh api -X DELETE x", "gh auth token")
    assert [judge(line, allow=widest.rules).action for line in lines] == ["allow", "allow", "ask", "ask", "ask"]


def test_no_piece_of_a_here_document_can_be_saved_as_a_rule(judge):
    scopes = judge("git commit -m \"$(cat <<'EOF'\nFix it\n\nrm is gone\nEOF\n)\"").scopes
    assert [scope.rules for scope in scopes if scope.savable] == [("shell(git commit *)",)]
    assert judge("git commit -m Another", allow=scopes[0].rules).action == "allow"


@given(st.lists(st.sampled_from([*"'\"`$(){}[]<>|&;\\\n#*~= ", "ls", "cd", "git", "-C", "EOF", "<<", "é", "for"])))
def test_any_line_gets_a_decision(judge, pieces):
    assert judge("".join(pieces)).action in ("allow", "ask", "deny")


@pytest.mark.parametrize(("rule", "command"), [("write(src/**)", "cp src/b.py new"), ("shell(rm *)", "command -v rm")])
def test_a_deny_rule_leaves_alone_what_it_does_not_name(judge, rule, command):
    assert judge(command, deny=[rule]).action != "deny"

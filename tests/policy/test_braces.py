import pytest

from agent_tui._policy.shell import parse_line


@pytest.mark.parametrize(
    ("command", "is_huge"),
    [
        ("echo " + "{a,b}" * 5000, True),
        ("echo " + "{'a',\"b\"}" * 30, True),
        ("echo {1..999999999}", True),
        ("echo {1..1000}{-500..500}", True),
        ("ls {a..z}{a..z}{a..z}{a..z}", True),
        ("for n in {1..99999999}; do echo $n; done", True),
        ("echo $(echo {9999999..1})", True),
        ("echo {1..1000} {0..1000000..1000} src/{a,b}/{c,d}.py", False),
        ("echo '" + "{a,b}" * 50 + "'", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_braces_that_would_fill_the_memory_are_a_firm_doubt(folder, command, is_huge):
    line = parse_line(command, folder)
    assert (line.doubt is not None and not line.unjudged_syntax) == is_huge

"""The files that decide whether a gate passes, as patterns of .gitignore. Gates and loop folders both use them."""

TESTS = tuple("tests/ test/ spec/ __tests__/ test_*.py tests.py *_test.* *.test.* *.spec.* *_spec.rb".split())

PYTEST = (
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "/pyproject.toml",
    "/tox.ini",
    "/setup.cfg",
    # `python -m pytest` would import these in place of pytest.
    "/pytest.py",
    "/pytest/",
    "/_pytest/",
)

# Python runs this file at its start if the project is on PYTHONPATH or is installed in editable mode.
# A loop's fresh scratch copy is neither, so loops use PYTEST alone.
_PYTEST_IN_A_PROJECT = (*PYTEST, "sitecustomize.py")
_NODE = ("/package.json", "/jest.config.*", "/vitest.config.*", "/.mocharc.*")

SETTINGS_OF = {
    "pytest": _PYTEST_IN_A_PROJECT,
    "tox": _PYTEST_IN_A_PROJECT,
    "unittest": ("/unittest.py", "/unittest/"),
    "make": ("/GNUmakefile", "/[Mm]akefile"),
    "just": ("/[Jj]ustfile",),
    "mypy": ("/mypy.ini", "/.mypy.ini", "/pyproject.toml", "/setup.cfg"),
    "ruff": ("ruff.toml", ".ruff.toml", "/pyproject.toml"),
    "rspec": ("/.rspec",),
    "cargo": (".cargo/config*",),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn", "bun", "jest", "vitest", "mocha"), _NODE),
}
"""For each program that a gate may name, the files that tell it what to do."""

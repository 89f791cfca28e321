"""Telling an addition to a Python test file from a change to what it already tests."""

import ast
import re
import warnings
from collections.abc import Iterator

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_STEERS_THE_RUN = re.compile(r"pytestmark|pytest_\w+|collect_ignore\w*|__test__|load_tests")
_RUNS_AROUND_TESTS = re.compile(r"(?i)(async)?(set_?up|tear_?down)\w*|run|__\w+__|assert(?-i:[A-Z])\w*|fail")


def python_weakening(before: bytes, after: bytes) -> str:
    """Say how `after` does more than add to `before`, or return "". Raises `SyntaxError` if `before` is no Python."""
    old = _parsed(before)
    try:
        new = _parsed(after)
    except SyntaxError as error:
        return f"has a syntax error on line {error.lineno}"
    return _in_block(old.body, new.body, _used_from_elsewhere(old))


def _parsed(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (ValueError, RecursionError) as error:
            raise SyntaxError(str(error)) from error


def _used_from_elsewhere(module: ast.Module) -> set[str]:
    """Find the built-ins and fixtures that a module uses. To define one would change what its tests do."""
    used = set()
    bound = set()
    for node in ast.walk(module):
        if isinstance(node, ast.arg):
            used.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            used.add(node.id)
        elif isinstance(node, ast.stmt):
            bound.update(_names(node))
    return used - bound


def _in_block(old: list[ast.stmt], new: list[ast.stmt], taken: set[str]) -> str:
    """Compare the bodies of a module or a class."""
    added = list(_statements(new))
    kept = list(_statements(old))
    for statement in kept:
        counterpart = next((each for each in added if _key(each) == _key(statement)), None)
        if counterpart is None:
            if _is_import(statement):
                return f"removes the import of {_label(statement)}"
            verb = "removes" if isinstance(statement, _Function | ast.ClassDef) else "changes"
            return f"{verb} {_label(statement)}"
        added.remove(counterpart)
        if reason := _in_statement(statement, counterpart):
            return reason
    # `import a.b` binds `a` again, to the same module.
    packages = {name for statement in added if _imports_a_submodule(statement) for name in _names(statement)}
    bound = {name for statement in kept for name in _names(statement)}
    taken = taken | (bound - packages)
    holds_tests = any(isinstance(each, _Function | ast.ClassDef) for each in kept)
    for statement in added:
        if reason := _objection_to(statement, taken, beside_tests=holds_tests):
            return reason
    return ""


def _in_statement(old: ast.stmt, new: ast.stmt) -> str:
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        if not _extends([old.bases, old.keywords, old.decorator_list], [new.bases, new.keywords, new.decorator_list]):
            return f"changes {old.name}"
        return _in_block(old.body, new.body, set())
    if isinstance(old, _Function) and isinstance(new, _Function):
        is_same_call = ast.dump(old.args) == ast.dump(new.args) and _extends(old.decorator_list, new.decorator_list)
        return "" if is_same_call and _only_checks_more(old, new) else f"changes {old.name}"
    return ""


def _only_checks_more(old: _Function, new: _Function) -> bool:
    """Whether a function has gained nothing but assertions, and in a test, lines at its end."""
    missing = [ast.dump(each) for each in _statements(old.body)]
    for statement in _statements(new.body):
        if missing and ast.dump(statement) == missing[0]:
            missing.pop(0)
        elif not isinstance(statement, ast.Assert) and (missing or not old.name.startswith("test")):
            return False
    return not missing


def _extends(old: object, new: object) -> bool:
    """Whether two trees are the same, but for further cases of `parametrize`."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_extends, old, new))
    if not (isinstance(old, ast.AST) and isinstance(new, ast.AST)):
        return False
    old_cases = _cases(old)
    return ast.dump(old) == ast.dump(new) or (bool(old_cases) and old_cases <= _cases(new))


def _cases(decorator: ast.AST) -> set[str]:
    match decorator:
        case ast.Call(func=ast.Attribute(attr="parametrize"), args=[names, ast.List() | ast.Tuple() as cases]):
            return {ast.dump(names) + ast.dump(case) for case in cases.elts}
    return set()


def _objection_to(statement: ast.stmt, taken: set[str], *, beside_tests: bool) -> str:
    """Say how a new statement could bear on the tests that exist."""
    names = _names(statement)
    if isinstance(statement, ast.If) and ast.unparse(statement.test) in ("__name__ == '__main__'", "TYPE_CHECKING"):
        return ""
    if not names or "*" in names:
        return f"adds code that runs before every test: {_label(statement)}"
    for name in names:
        if name in taken:
            return f"defines {name} anew"
        if _STEERS_THE_RUN.fullmatch(name) or (beside_tests and _RUNS_AROUND_TESTS.fullmatch(name)):
            return f"adds {name}, which bears on the other tests"
    if isinstance(statement, _Function) and any("autouse" in ast.unparse(each) for each in statement.decorator_list):
        return f"adds {statement.name}, which runs around every test"
    return ""


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that do something, with an import for each imported name."""
    for statement in body:
        match statement:
            case ast.Import():
                yield from (ast.Import([alias]) for alias in statement.names)
            case ast.ImportFrom():
                yield from (ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names)
            case ast.Pass() | ast.Expr(value=ast.Constant(value=str())):
                pass
            case _:
                yield statement


def _names(statement: ast.stmt) -> list[str]:
    """List the names that a plain definition, import or assignment binds. Any other statement has none."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    return []


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _imports_a_submodule(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Import):
        return False
    return any("." in alias.name and not alias.asname for alias in statement.names)


def _key(statement: ast.stmt) -> str:
    """What a statement has in common with its later version."""
    if isinstance(statement, _Function | ast.ClassDef):
        return f"{type(statement).__name__} {statement.name}"
    return ast.dump(statement)


def _label(statement: ast.stmt) -> str:
    return ", ".join(_names(statement)) or ast.unparse(statement).partition("\n")[0]

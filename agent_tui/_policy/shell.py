"""Parsing a shell line into the commands and redirects that policy judges. Bash itself gets the original text."""

import os
import re
from functools import cache
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agent_tui._policy.parts import DEVICES, UNMASKS, judge_part
from agent_tui._policy.words import Word, most_from_braces, read_word, text_of
from agent_tui._policy.wrappers import SHELLS, launches
from agent_tui._policy.xargs import judge_xargs
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import real
from agent_tui._system.temp import TMP

# The kinds of syntax node that do nothing but what their children do.
_TRANSPARENT = set(
    "program subshell compound_statement pipeline negated_command if_statement elif_clause else_clause "
    "while_statement do_group command_substitution process_substitution list heredoc_redirect redirected_statement "
    "word number string string_content raw_string ansi_c_string concatenation command_name simple_expansion "
    "variable_name special_variable_name brace_expression comment file_descriptor herestring_redirect "
    "heredoc_start heredoc_end heredoc_content".split()
)
# Assignments that cannot change what a command reads or runs.
_QUIET_VARIABLE = re.compile(r"(LC_\w+|LANG|TZ|NO_COLOR|COLUMNS)=[\w./-]*|(GIT_)?PAGER=(cat)?")
# Where the parser and bash disagree about where a word ends.
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]|\S\\\n\S|\\\n#|(?:^|\s)\\[ \t]|[^\S \t\n]")
_MAX_LENGTH = 100_000
_MAX_BRACE_WORDS = 100_000
_MAX_FOLDERS = 16
_MAX_ROUNDS = 200
_MAX_DEPTH = 3
_UNPARSED = "it could not be parsed"
_PIPE = re.compile(rb"\s*(2>\S+?\s*)?\|\s*")
_CD_OR_EXIT = re.compile(r"cd [^\n;&|]+ \|\| exit( \d+)?")
_NEW_TEMP = re.compile(r"""\w+=("?)\$\(mktemp( -d)?\)\1""")
_SOME_TEMP = str(TMP / "tmp.XXXXXXXXXX")
"""Stands for a temp folder whose name is only known at run time."""
_SHOWS_SECRETS = f"it {UNMASKS}"


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse_line(command: str, folder: Path, depth: int = 0) -> ShellLine:
    """Parse a line that starts in `folder`. `depth` counts the `bash -c` and the like around it."""
    walker = _Walker(command, folder, depth)
    root = Parser(_language()).parse(command.encode()).root_node
    if root.has_error or len(command) > _MAX_LENGTH:
        walker.doubt(_UNPARSED)
    if _MISREAD.search(command):
        walker.doubt("it has control characters or unusual spacing")
    if re.search(r"\$\{?TMPDIR", command):
        walker.doubt("it uses a folder that is only known at run time", unjudged_syntax=True)
    try:
        walker.visit(root, {folder})
    except RecursionError:
        walker.doubt("it is nested too deeply")
    if any(part.secret for part in walker.parts) and not all(part.verbatim for part in walker.parts):
        walker.doubt(_SHOWS_SECRETS)
    return ShellLine(
        command,
        parts=tuple(dict.fromkeys(walker.parts)),
        inputs=tuple(walker.inputs),
        outputs=tuple(walker.outputs),
        doubt=walker.doubted,
        unjudged_syntax=walker.unjudged_syntax,
    )


class _Walker:
    """Collects the commands and redirects of a syntax tree.

    It follows `cd`: a visit takes the folders that the shell may be in, and returns those after a success.
    """

    def __init__(self, line: str, folder: Path, depth: int) -> None:
        self.parts: list[ShellPart] = []
        self.inputs: list[Path] = []
        self.outputs: list[Path] = []
        self.doubted: str | None = None
        self.unjudged_syntax = False
        self._visited = {folder}
        self._depth = depth
        self._line = line
        self._bytes = line.encode()
        usual = {"HOME": os.path.expanduser("~"), "TMPDIR": _SOME_TEMP}
        self._variables = {name: value for name, value in usual.items() if not self._settings_of(name)}
        self._rounds = 0
        self._pipe: list[ShellPart] = []
        """The commands of the latest pipe, up to the one that was visited last."""
        self._pipe_end = 0

    def doubt(self, reason: str, *, unjudged_syntax: bool = False) -> None:
        """Note why the parts may not be all that will run. The first stands, unless a graver one follows."""
        if self.doubted is None or (self.unjudged_syntax and not unjudged_syntax):
            self.doubted = reason
            self.unjudged_syntax = unjudged_syntax

    def visit(self, node: Node, folders: set[Path]) -> set[Path]:
        match node.type:
            case "command":
                return self._command(node, folders)
            case "list" if len(node.children) == 3 and node.children[1].type == "&&":
                return self.visit(node.children[2], self.visit(node.children[0], folders))
            case "list" if _CD_OR_EXIT.fullmatch(text_of(node)):
                return self.visit(node.children[0], folders)
            case "redirected_statement":
                if body := node.child_by_field_name("body"):
                    return self._redirected(node, body, folders)
            case "pipeline" if _starts_with_a_list(node):
                return self._pipe_after_list(node, folders)
            case "file_redirect":
                self._redirect(node, folders)
            case "test_command":
                if self._is_file_test(node, folders):
                    return folders
                self.doubt("it has a test that is not judged", unjudged_syntax=True)
            case "heredoc_body" if _here_document_expands(node):
                # The parser lists the commands of `$(...)` in a here-document, but not always those in backticks.
                followed = not re.search(r"`|\\\n", text_of(node))
                self.doubt("a here-document runs commands", unjudged_syntax=followed)
            case "heredoc_body":
                pass
            case "expansion" if re.fullmatch(r"\$\{\w+\}", text_of(node)):
                return folders
            case "for_statement" if text_of(node.named_children[0]).islower():
                return self._loop(node, folders)
            case "compound_statement" if text_of(node).startswith("(("):
                self.doubt("it uses arithmetic, which can run commands", unjudged_syntax=True)
            case "variable_assignment":
                self._assign(node, folders)
            case kind if kind not in _TRANSPARENT:
                self.doubt(f"it uses shell syntax that is not judged ({kind.replace('_', ' ')})", unjudged_syntax=True)
        return self._children(node, folders)

    def _redirected(self, node: Node, body: Node, folders: set[Path]) -> set[Path]:
        # The parser hangs a redirect on a whole `a && b`, where bash opens it for `b` alone.
        if body.type == "list" and body.children[1].type == "&&":
            folders = self.visit(body.children[0], folders)
            body = body.children[-1]
        after = self.visit(body, folders)
        for child in node.named_children[1:]:
            self.visit(child, folders if body.type in ("command", "pipeline") else self._visited)
        return after if node.named_children[-1].type == "file_redirect" else set(self._visited)

    def _pipe_after_list(self, node: Node, folders: set[Path]) -> set[Path]:
        """Visit `a && b 2>&1 | c`, where bash pipes `b` alone. A `cd` in `a` holds for all the rest."""
        first, *others = node.named_children
        listed, *redirects = first.named_children
        folders = self.visit(listed.children[0], folders)
        before = len(self.parts)
        for child in (listed.children[2], *redirects, *others):
            self.visit(child, folders)
        return set(self._visited) if any(part.words[0] == "cd" for part in self.parts[before:]) else folders

    def _children(self, node: Node, folders: set[Path]) -> set[Path]:
        first = len(self.parts)
        if node.type == "command_substitution" and re.search(r"^`.*\\", text_of(node), re.DOTALL):
            self.doubt("it has escapes inside backticks")
        for child in node.named_children:
            after = self.visit(child, folders)
            if node.type == "program" and _CD_OR_EXIT.fullmatch(text_of(child)) and not _in_background(child):
                folders = after
                first = len(self.parts)
            elif any(part.words[0] == "cd" for part in self.parts[first:]):
                folders = set(self._visited)  # the `cd` may have failed or been skipped
                if node.type in ("while_statement", "do_group"):
                    self.doubt("it changes folder in a loop", unjudged_syntax=True)
        return folders

    def _settings_of(self, name: str) -> int:
        """Count the places in the line that may set a variable."""
        return len(re.findall(rf"(?<![$\w/.-])(?<!\${{){re.escape(name)}\b(?![./-])", self._line))

    def _assign(self, node: Node, folders: set[Path]) -> None:
        """Remember the value of a variable that is set once, so that the paths made of it can be judged."""
        self.doubt("it sets a variable", unjudged_syntax=True)
        name = text_of(node).partition("=")[0]
        written = node.child_by_field_name("value")
        if written is None or self._settings_of(name) > 1:
            return
        value = _SOME_TEMP if _NEW_TEMP.fullmatch(text_of(node)) else self._word(written, folders).value
        if value:
            self._variables[name] = value

    def _loop(self, node: Node, folders: set[Path]) -> set[Path]:
        """Judge the body of a `for` once for each of its words, if those are known."""
        name = text_of(node.named_children[0])
        body = node.child_by_field_name("body")
        words = [self._word(each, folders) for each in node.children_by_field_name("value")]
        values = [value for word in words for value in word.expand(folders)]
        self._rounds += len(values)
        self._variables.pop(name, None)
        known = values and None not in values and self._rounds <= _MAX_ROUNDS
        # A name that an inner loop sets again has another value in the next round.
        if not known or body is None or re.search(rf"\bfor\s+{name}\b|\bcd\b", text_of(body)):
            return self._children(node, folders)
        for value in values:
            self._variables[name] = value or ""
            self.visit(body, folders)
        self._variables.pop(name, None)
        return folders

    def _word(self, node: Node, folders: set[Path]) -> Word:
        if most_from_braces(node) > _MAX_BRACE_WORDS:
            self.doubt(f"its braces may expand to over {_MAX_BRACE_WORDS:,} words")
        here = {"PWD": str(min(folders))} if len(self._visited) == 1 else {}
        return read_word(node, self._variables | here)

    def _command(self, node: Node, folders: set[Path]) -> set[Path]:
        assigned, words = self._read_command(node, folders)
        if not words:
            self.doubt(_UNPARSED)
            return folders
        part = judge_part(assigned + words, text_of(node), folders)
        if not _PIPE.fullmatch(self._bytes, min(self._pipe_end, node.start_byte), node.start_byte):
            self._pipe = []
        part = judge_xargs(assigned + words, part, self._pipe, folders) or part
        self._pipe.append(part)
        self._pipe_end = node.end_byte
        self.parts.append(part)
        self._inner_lines(node, words, folders)
        if words[0].value == "cd" and len(words) == 2 and not assigned and len(self._visited) < _MAX_FOLDERS:
            return self._change_folder(words[1], folders)
        if words[0].value in ("cd", "pushd", "popd"):
            self.doubt("it changes folder in a way that is not followed", unjudged_syntax=True)
        return folders

    def _read_command(self, node: Node, folders: set[Path]) -> tuple[list[Word], list[Word]]:
        """Return a command's leading assignments and its words, and visit what is nested in them."""
        words: list[Word] = []
        assigned: list[Word] = []
        end = -1
        for index, child in enumerate(node.children):
            if child.type == "variable_assignment":
                self._children(child, folders)
                if not _QUIET_VARIABLE.fullmatch(text_of(child)):
                    assigned.append(Word(text_of(child)))
                continue
            if child.is_named:
                self.visit(child, folders)
            if node.field_name_for_child(index) in ("name", "argument"):
                if child.start_byte == end:
                    self.doubt("it has words that run together")
                words.append(self._word(child, folders))
                end = child.end_byte
            elif not child.type.endswith("_redirect"):
                self.doubt(_UNPARSED)
        return assigned, words

    def _change_folder(self, destination: Word, folders: set[Path]) -> set[Path]:
        arrived = set()
        for folder in folders:
            for name in filter(None, destination.expand(folders)):
                # Bash takes `..` as text, before it follows links.
                as_text = Path(os.path.normpath(folder / name))
                resolved = real(folder / name)
                arrived |= {resolved, real(as_text)}
                if resolved != as_text:
                    self.doubt("it changes folder through a link", unjudged_syntax=True)
        self._visited |= arrived
        return arrived or folders

    def _inner_lines(self, node: Node, words: list[Word], folders: set[Path]) -> None:
        """List the commands inside `bash -c '...'` and `bash <<EOF` too, so that rules see them."""
        if self._depth >= _MAX_DEPTH:
            return
        scripts: list[str] = []
        for name, arguments in launches([word.value or word.source for word in words]):
            if name in ("eval", "watch"):
                scripts += [" ".join(arguments), *arguments]
            elif name in SHELLS or name in ("flock", "su"):
                scripts += _scripts_of_shell(node, arguments)
        for script in dict.fromkeys(scripts):
            inner = parse_line(script, min(folders), self._depth + 1)
            self.parts += inner.parts
            self.inputs += inner.inputs
            self.outputs += inner.outputs
            if inner.doubt == _SHOWS_SECRETS:
                self.doubt(_SHOWS_SECRETS)

    def _is_file_test(self, node: Node, folders: set[Path]) -> bool:
        """Whether it is as simple as `[ -f name ]`, in which case it is listed as a `test` command."""
        simple = re.fullmatch(r"""\[\[? (?:! )?-[edfsrwxL] ([\w./-]+|"[\w./ -]+"|'[\w./ -]+') \]\]?""", text_of(node))
        if simple:
            self.parts.append(judge_part([Word("test"), Word(simple[1].strip("\"'"))], text_of(node), folders))
        return bool(simple)

    def _redirect(self, node: Node, folders: set[Path]) -> None:
        operators = [child.type for child in node.children if not child.is_named]
        operator = operators[0] if operators else ""
        destinations = node.children_by_field_name("destination")
        if len(destinations) > 1 or (destinations and operator.endswith("-")):
            self.doubt("it has arguments after a redirect")
        if not destinations:
            return
        for target in self._word(destinations[0], folders).expand(folders):
            if target is None or target.startswith(("/dev/tcp/", "/dev/udp/")):
                self.doubt("it redirects to a place that is only known at run time", unjudged_syntax=target is None)
                continue
            is_descriptor = operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target)
            if target in DEVICES or is_descriptor:
                continue
            paths = [real(folder / target) for folder in folders]
            if operator == "<":
                self.inputs += paths
                if any(map(is_secret_file, paths)):
                    self.doubt(_SHOWS_SECRETS)
            else:
                self.outputs += paths


def _siblings(node: Node) -> list[Node]:
    return node.parent.children if node.parent else []


def _here_document_expands(body: Node) -> bool:
    """Whether bash would run or compute something in a here-document. A quoted marker prevents that."""
    markers = [text_of(each) for each in _siblings(body) if each.type == "heredoc_start"]
    quoted = markers and re.search(r"""['"\\]""", markers[0])
    return not quoted and bool(re.search(r"`|\$[({\[]|\\\n", text_of(body)))


def _starts_with_a_list(pipeline: Node) -> bool:
    first = pipeline.named_children[0]
    body = first.child_by_field_name("body") if first.type == "redirected_statement" else None
    return body is not None and body.type == "list" and [child.type for child in body.children][1:] == ["&&", "command"]


def _in_background(node: Node) -> bool:
    return node.next_sibling is not None and node.next_sibling.type == "&"


def _scripts_of_shell(command: Node, arguments: list[str]) -> list[str]:
    """Return what a shell may run: the words after its `-c`, or else its here-documents and here-strings."""
    for index, argument in enumerate(arguments):
        if re.fullmatch(r"-\w*c\w*", argument):
            return arguments[index + 1 :]
    documents = []
    strings = []
    for redirect in (*command.children, *_siblings(command)):
        for child in redirect.children:
            if child.type == "heredoc_body":
                documents.append(text_of(child))
            elif redirect.type == "herestring_redirect" and child.is_named:
                word = read_word(child)
                strings.append(word.value or word.source)
    return documents + strings

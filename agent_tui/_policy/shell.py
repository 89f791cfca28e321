"""Parsing a shell line into the commands and redirects that policy judges. Bash itself gets the original text."""

import os
import re
from functools import cache
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agent_tui._policy.parts import DEVICES, UNMASKS, judge_part
from agent_tui._policy.words import Word, read_word, text_of
from agent_tui._policy.wrappers import SHELLS, launches
from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import real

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
_MAX_FOLDERS = 16
_MAX_ROUNDS = 200
_MAX_DEPTH = 3
_UNPARSED = "it could not be parsed"
_LISTS_NAMES = re.compile(r"find (?!.*printf)|git ls-files|rg --files|(grep|rg) -[a-zA-Z]*l")
_COUNTS_FILES = re.compile(r"xargs( -[0r]+)* wc( -[lcwm]+)*")


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse_line(command: str, folder: Path, depth: int = 0) -> ShellLine:
    """Parse a line that starts in `folder`. `depth` counts the `bash -c` and the like around it."""
    walker = _Walker(folder, depth)
    root = Parser(_language()).parse(command.encode()).root_node
    if root.has_error or len(command) > _MAX_LENGTH:
        walker.doubt(_UNPARSED)
    if _MISREAD.search(command):
        walker.doubt("it has control characters or unusual spacing")
    try:
        walker.visit(root, {folder})
    except RecursionError:
        walker.doubt("it is nested too deeply")
    if any(part.secret for part in walker.parts) and not all(part.verbatim for part in walker.parts):
        walker.doubt(f"it {UNMASKS}")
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

    def __init__(self, folder: Path, depth: int) -> None:
        self.parts: list[ShellPart] = []
        self.inputs: list[Path] = []
        self.outputs: list[Path] = []
        self.doubted: str | None = None
        self.unjudged_syntax = False
        self._visited = {folder}
        self._depth = depth
        self._variables: dict[str, str] = {}
        self._rounds = 0

    def doubt(self, reason: str, *, unjudged_syntax: bool = False) -> None:
        """Note why the parts may not be all that will run. The first reason stands."""
        if self.doubted is None:
            self.doubted = reason
            self.unjudged_syntax = unjudged_syntax

    def visit(self, node: Node, folders: set[Path]) -> set[Path]:
        match node.type:
            case "command":
                return self._command(node, folders)
            case "list" if len(node.children) == 3 and node.children[1].type == "&&":
                return self.visit(node.children[2], self.visit(node.children[0], folders))
            case "redirected_statement":
                if body := node.child_by_field_name("body"):
                    return self._redirected(node, body, folders)
            case "file_redirect":
                self._redirect(node, folders)
            case "test_command":
                if self._is_file_test(node, folders):
                    return folders
                self.doubt("it has a test that is not judged", unjudged_syntax=True)
            case "heredoc_body" if _here_document_expands(node):
                self.doubt("a here-document runs commands")
            case "heredoc_body":
                pass
            case "expansion" if re.fullmatch(r"\$\{\w+\}", text_of(node)):
                return folders
            case "for_statement" if text_of(node.named_children[0]).islower():
                return self._loop(node, folders)
            case "compound_statement" if text_of(node).startswith("(("):
                self.doubt("it uses arithmetic, which can run commands")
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

    def _children(self, node: Node, folders: set[Path]) -> set[Path]:
        first = len(self.parts)
        if node.type == "command_substitution" and re.search(r"^`.*\\", text_of(node), re.DOTALL):
            self.doubt("it has escapes inside backticks")
        for child in node.named_children:
            self.visit(child, folders)
            if any(part.words[0] == "cd" for part in self.parts[first:]):
                folders = set(self._visited)  # the `cd` may have failed or been skipped
                if node.type in ("while_statement", "do_group"):
                    self.doubt("it changes folder in a loop")
        return folders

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
        here = {"PWD": str(min(folders))} if len(self._visited) == 1 else {}
        return read_word(node, self._variables | here)

    def _command(self, node: Node, folders: set[Path]) -> set[Path]:
        assigned, words = self._read_command(node, folders)
        if not words:
            self.doubt(_UNPARSED)
            return folders
        part = judge_part(assigned + words, text_of(node), folders)
        if _counts_listed_files(node):
            part = ShellPart(part.words, part.text, None, verbatim=True)
        self.parts.append(part)
        self._inner_lines(node, words, folders)
        if words[0].value == "cd" and len(words) == 2 and not assigned and len(self._visited) < _MAX_FOLDERS:
            return self._change_folder(words[1], folders)
        if words[0].value in ("cd", "pushd", "popd"):
            self.doubt("it changes folder in a way that is not followed")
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
                    self.doubt("it changes folder through a link")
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
        for target in read_word(destinations[0]).expand(folders):
            if target is None or target.startswith(("/dev/tcp/", "/dev/udp/")):
                self.doubt("it redirects to a place that is only known at run time")
                continue
            is_descriptor = operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target)
            if target in DEVICES or is_descriptor:
                continue
            paths = [real(folder / target) for folder in folders]
            if operator == "<":
                self.inputs += paths
                if any(map(is_secret_file, paths)):
                    self.doubt(f"it {UNMASKS}")
            else:
                self.outputs += paths


def _siblings(node: Node) -> list[Node]:
    return node.parent.children if node.parent else []


def _here_document_expands(body: Node) -> bool:
    """Whether bash would run or compute something in a here-document. A quoted marker prevents that."""
    markers = [text_of(each) for each in _siblings(body) if each.type == "heredoc_start"]
    quoted = markers and re.search(r"""['"\\]""", markers[0])
    return not quoted and bool(re.search(r"`|\$[({\[]|\\\n", text_of(body)))


def _counts_listed_files(command: Node) -> bool:
    """Whether it is the `xargs wc` of a pipe such as `git ls-files | xargs wc -l`, which only reads."""
    feeder = command.prev_named_sibling
    operator = command.prev_sibling
    if feeder is None or feeder.type != "command" or operator is None or operator.type != "|":
        return False
    return bool(_COUNTS_FILES.fullmatch(text_of(command)) and _LISTS_NAMES.match(text_of(feeder)))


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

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

_GROUPS = {
    "program", "subshell", "compound_statement", "pipeline", "negated_command", "if_statement", "elif_clause",
    "else_clause", "while_statement", "do_group", "command_substitution", "process_substitution",
}  # fmt: skip
_WORDS = {
    "word", "number", "string", "string_content", "raw_string", "ansi_c_string", "concatenation", "command_name",
    "simple_expansion", "variable_name", "special_variable_name", "brace_expression", "comment", "file_descriptor",
    "herestring_redirect", "heredoc_start", "heredoc_end", "heredoc_content",
}  # fmt: skip
_QUIET_VARIABLE = re.compile(r"(LC_\w+|LANG|TZ|NO_COLOR|COLUMNS)=[\w./-]*|(GIT_)?PAGER=(cat)?")
# Where the parser and bash disagree about where a word ends.
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]|\S\\\n\S|\\\n#|(?:^|\s)\\[ \t]|[^\S \t\n]")
_MAX_LENGTH = 100_000
_MAX_FOLDERS = 16
_MAX_ROUNDS = 200
_LISTS_NAMES = re.compile(r"find (?!.*printf)|git ls-files|rg --files|(grep|rg) -[a-zA-Z]*l")
_COUNTS_FILES = re.compile(r"xargs( -[0r]+)* wc( -[lcwm]+)*")


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse_line(command: str, folder: Path, depth: int = 0) -> ShellLine:
    walker = _Walker(folder, depth)
    root = Parser(_language()).parse(command.encode()).root_node
    if root.has_error or len(command) > _MAX_LENGTH:
        walker.doubt("it could not be parsed")
    if _MISREAD.search(command):
        walker.doubt("it has control characters or unusual spacing")
    try:
        walker.visit(root, {folder})
    except RecursionError:
        walker.doubt("it is nested too deeply")
    if any(part.secret for part in walker.parts) and not all(part.verbatim for part in walker.parts):
        walker.doubt(f"it {UNMASKS}")
    parts = tuple(dict.fromkeys(walker.parts))
    return ShellLine(command, parts, tuple(walker.inputs), tuple(walker.outputs), walker.doubted)


class _Walker:
    """Follows `cd`: a visit takes the folders that the shell may be in, and gives those after a success."""

    def __init__(self, folder: Path, depth: int) -> None:
        self.parts: list[ShellPart] = []
        self.inputs: list[Path] = []
        self.outputs: list[Path] = []
        self.doubted: str | None = None
        self._visited = {folder}
        self._depth = depth
        self._variables: dict[str, str] = {}
        self._rounds = 0

    def doubt(self, reason: str) -> None:
        self.doubted = self.doubted or reason

    def visit(self, node: Node, folders: set[Path]) -> set[Path]:
        match node.type:
            case "command":
                return self._command(node, folders)
            case "list" if len(node.children) == 3 and node.children[1].type == "&&":
                return self.visit(node.children[2], self.visit(node.children[0], folders))
            case "redirected_statement" if (body := node.child_by_field_name("body")) is not None:
                # The parser hangs a redirect on a whole `a && b`, where bash opens it for `b` alone.
                if body.type == "list" and body.children[1].type == "&&":
                    folders, body = self.visit(body.children[0], folders), body.children[-1]
                after = self.visit(body, folders)
                for child in node.named_children[1:]:
                    self.visit(child, folders if body.type in ("command", "pipeline") else self._visited)
                return after if node.named_children[-1].type == "file_redirect" else set(self._visited)
            case "file_redirect":
                self._redirect(node, folders)
            case "test_command":
                if self._is_file_test(node, folders):
                    return folders
                self.doubt("it has a test that is not judged")
            case "heredoc_body":
                start = next((text_of(each) for each in _siblings(node) if each.type == "heredoc_start"), "")
                if not re.search(r"""['"\\]""", start) and re.search(r"`|\$[({\[]|\\\n", text_of(node)):
                    self.doubt("a here-document runs commands")
            case "expansion" if re.fullmatch(r"\$\{\w+\}", text_of(node)):
                return folders
            case "for_statement" if text_of(node.named_children[0]).islower():
                return self._loop(node, folders)
            case "compound_statement" if text_of(node).startswith("(("):
                self.doubt("it uses arithmetic, which can run commands")
            case kind if kind not in (*_GROUPS, *_WORDS, "list", "heredoc_redirect", "redirected_statement"):
                self.doubt(f"it uses shell syntax that is not judged ({kind.replace('_', ' ')})")
        return self._children(node, folders)

    def _children(self, node: Node, folders: set[Path]) -> set[Path]:
        first = len(self.parts)
        if node.type == "command_substitution" and re.search(r"^`.*\\", text_of(node), re.DOTALL):
            self.doubt("it has escapes inside backticks")
        for child in node.named_children:
            self.visit(child, folders)
            if any(part.words[0] == "cd" for part in self.parts[first:]):
                folders = set(self._visited)
                if node.type in ("while_statement", "do_group"):
                    self.doubt("it changes folder in a loop")
        return folders

    def _loop(self, node: Node, folders: set[Path]) -> set[Path]:
        """The body of a `for` over known words is judged for each of them."""
        name, body = text_of(node.named_children[0]), node.child_by_field_name("body")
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
                self.doubt("it could not be parsed")
        if not words:
            self.doubt("it could not be parsed")
            return folders
        part, feeder = judge_part(assigned + words, text_of(node), folders), node.prev_named_sibling
        piped = feeder and feeder.type == "command" and node.prev_sibling and node.prev_sibling.type == "|"
        if piped and feeder and _COUNTS_FILES.fullmatch(part.text) and _LISTS_NAMES.match(text_of(feeder)):
            part = ShellPart(part.words, part.text, None, verbatim=True)
        self.parts.append(part)
        self._inner_lines(node, words, folders)
        if words[0].value == "cd" and len(words) == 2 and not assigned and len(self._visited) < _MAX_FOLDERS:
            targets = [folder / target for folder in folders for target in words[1].expand(folders) if target]
            # Bash takes `..` as text, before it follows links.
            arrived = {real(path) for target in targets for path in (target, os.path.normpath(target))}
            if any(real(target) != Path(os.path.normpath(target)) for target in targets):
                self.doubt("it changes folder through a link")
            self._visited |= arrived
            return arrived or folders
        if words[0].value in ("cd", "pushd", "popd"):
            self.doubt("it changes folder in a way that is not followed")
        return folders

    def _inner_lines(self, node: Node, words: list[Word], folders: set[Path]) -> None:
        """The commands inside `bash -c '...'` and `bash <<EOF` are listed too, so that rules see them."""
        scripts: list[str] = []
        for name, arguments in launches([word.value or word.source for word in words]) if self._depth < 3 else ():
            if name in ("eval", "watch"):
                scripts += [" ".join(arguments), *arguments]
            elif name in SHELLS or name in ("flock", "su"):
                flag = next((at for at, each in enumerate(arguments) if re.fullmatch(r"-\w*c\w*", each)), None)
                scripts += _here_texts(node) if flag is None else arguments[flag + 1 :]
        for script in dict.fromkeys(scripts):
            inner = parse_line(script, min(folders), self._depth + 1)
            self.parts += inner.parts
            self.inputs += inner.inputs
            self.outputs += inner.outputs

    def _is_file_test(self, node: Node, folders: set[Path]) -> bool:
        simple = re.fullmatch(r"""\[\[? (?:! )?-[edfsrwxL] ([\w./-]+|"[\w./ -]+"|'[\w./ -]+') \]\]?""", text_of(node))
        if simple:
            self.parts.append(judge_part([Word("test"), Word(simple[1].strip("\"'"))], text_of(node), folders))
        return bool(simple)

    def _redirect(self, node: Node, folders: set[Path]) -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        destinations = node.children_by_field_name("destination")
        if len(destinations) > 1 or (destinations and operator.endswith("-")):
            self.doubt("it has arguments after a redirect")
        for target in read_word(destinations[0]).expand(folders) if destinations else ():
            if target is None or target.startswith(("/dev/tcp/", "/dev/udp/")):
                self.doubt("it redirects to a place that is only known at run time")
            elif target not in DEVICES and not (operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target)):
                paths = [real(folder / target) for folder in folders]
                (self.inputs if operator == "<" else self.outputs).extend(paths)
                if operator == "<" and any(map(is_secret_file, paths)):
                    self.doubt(f"it {UNMASKS}")


def _siblings(node: Node) -> list[Node]:
    return node.parent.children if node.parent else []


def _here_texts(command: Node) -> list[str]:
    inner = [each for redirect in (*command.children, *_siblings(command)) for each in redirect.children]
    strings = [each for each in inner if each.parent and each.parent.type == "herestring_redirect" and each.is_named]
    bodies = [text_of(each) for each in inner if each.type == "heredoc_body"]
    return bodies + [word.value or word.source for word in map(read_word, strings)]

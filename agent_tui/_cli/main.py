"""The `agent-tui` command: its list of commands, the app, and how errors become exit statuses."""

import os
import re
import sys
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from agent_tui import __version__
from agent_tui._cli import startup
from agent_tui._cli.options import config_from, folder_config, model_options, warn
from agent_tui._config.error_log import logging_errors, traced
from agent_tui._config.home import Home
from agent_tui._config.settings import Config
from agent_tui._protocol.errors import AgentError, UsageError, describe

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# No option has white space in its name, so this is text, such as a Markdown list.
_DASHED_TEXT = re.compile(r"-[^=\s]*\s")
# The commands that other modules of this package define, as `module:name`.
_LAZY_COMMANDS = {
    "audit": "records:audit",
    "doctor": "doctor:command",
    "evidence": "records:evidence",
    "explain": "explain:command",
    "export": "records:export",
    "ledger": "records:ledger",
    "loop": "loop:command",
    "mcp": "mcp:command",
    "memory": "memory:command",
    "plan": "plan:command",
    "recurse": "recurse:command",
    "redo": "undo:redo",
    "refine": "refine:command",
    "replay": "records:replay",
    "rules": "rules:rules",
    "run": "run:command",
    "scan": "scan:command",
    "schedule": "schedule:command",
    "serve": "serve:command",
    "sessions": "records:sessions",
    "skills": "skills:command",
    "trust": "rules:trust",
    "undo": "undo:undo",
}
_PATH_METAVARS = ("FILE", "DIR", "PATH", "FOLDER", "RUN")
_SUMMARY_WIDTH = 200
# So few words, of which the first is so like a command's name, are taken for a typo and not for a prompt.
_TYPO_WORDS = 2
_TYPO_LIKENESS = 0.85

_plain_option = click.option(
    "--plain", is_flag=True, help="Print plain lines in place of the full screen, for screen readers and slow links."
)


class _Commands(click.Group):
    """The top-level group. Arguments that name no command go to the app, and options may precede a command's name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_LAZY_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = self.commands.get(cmd_name)
        if cmd_name in _LAZY_COMMANDS:
            command = startup.load_command(_LAZY_COMMANDS[cmd_name])
        if command and ctx.resilient_parsing:  # This is click's sign that a shell is completing.
            _complete_paths(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        app_options = [each for each in app.shell_complete(click.Context(app), incomplete) if each.value != "--help"]
        return app_options + super().shell_complete(ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = _first_word(args)
        options = args[:position]
        words = args[position:]
        if words and words[0] in self.list_commands(ctx):
            # The options go behind the command's name, which in a group is two words, as in `loop run`.
            name_length = 2 if isinstance(self.get_command(ctx, words[0]), click.Group) else 1
            args = [*words[:name_length], *options, *words[name_length:]]
        elif ctx.resilient_parsing and position == len(args):  # A command's name may still be completed.
            args = []
        elif args == ["help"]:
            args = ["--help"]
        elif {"--help", "-h", "--version"}.isdisjoint(options):
            self._refuse_a_typo(ctx, words)
            args = ["app", *args]
        if any(map(_DASHED_TEXT.match, args)):
            args = self._with_text_behind_options(ctx, args)
        return super().parse_args(ctx, args)

    def _with_text_behind_options(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The same arguments with `--` before those that are not options, so that a prompt may start with a dash."""
        command: click.Command | None = self
        rest = list(args)
        options = []
        while isinstance(command, click.Group) and rest:
            options.append(rest.pop(0))
            command = command.get_command(ctx, options[-1])
        if command is None:
            return args
        valued = _valued_options(command)
        words: list[str] = []
        remaining = iter(rest)
        for word in remaining:
            if word == "--":
                words += remaining
            elif word in valued:
                options += [word, *islice(remaining, 1)]
            elif _is_option(word):
                options.append(word)
            else:
                words.append(word)
        return [*options, "--", *words]

    def _refuse_a_typo(self, ctx: click.Context, words: list[str]) -> None:
        """Raise for a mistyped command, which would otherwise go to the model as a prompt."""
        plain_words = [word for word in words if not word.startswith("-")]
        if not words or ctx.resilient_parsing or len(plain_words) > _TYPO_WORDS:
            return
        from difflib import get_close_matches

        if meant := get_close_matches(words[0], self.list_commands(ctx), n=1, cutoff=_TYPO_LIKENESS):
            raise UsageError(
                f"There is no command {words[0]!r}. Did you mean `agent-tui {meant[0]}`? "
                "To send it as a prompt, put -- before it."
            )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the app's options as the group's own, and each command with its whole summary."""
        options = [each for each in (*app.params, *self.get_params(ctx)) if isinstance(each, click.Option)]
        records = [option.get_help_record(ctx) for option in options]
        with formatter.section("Options"):
            formatter.write_dl([record for record in records if record])
        summaries = []
        for name in self.list_commands(ctx):
            command = self.get_command(ctx, name)
            if command and not command.hidden:
                summaries.append((name, command.get_short_help_str(_SUMMARY_WIDTH)))
        with formatter.section("Commands"):
            formatter.write_dl(summaries)


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-" and not _DASHED_TEXT.match(word)


def _valued_options(command: click.Command) -> set[str]:
    """The names of the options that take a value."""
    options = [each for each in command.params if isinstance(each, click.Option) and not each.is_flag]
    return {name for option in options for name in option.opts}


def _first_word(args: list[str]) -> int:
    """The position of the first argument that is neither one of the app's options nor its value."""
    valued = _valued_options(app)
    position = 0
    while position < len(args) and _is_option(args[position]) and args[position] != "--":
        position += 2 if args[position] in valued else 1
    return position


def _complete_paths(command: click.Command) -> None:
    """Have the shell complete a command's paths.

    Outside completion they are plain text to click, since the commands have better words for a path that is wrong.
    """
    for parameter in command.params:
        placeholder = (parameter.metavar or parameter.name or "").upper()
        singular = placeholder.strip("[].S")
        if parameter.type is click.STRING and singular in _PATH_METAVARS:
            parameter.type = click.Path()
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            _complete_paths(inner)


@click.group(
    cls=_Commands,
    subcommand_metavar="[PROMPT] | COMMAND ...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="agent-tui %(version)s")
def commands() -> None:
    """Chat with a model that works in this folder. You approve what is destructive, you can undo what it changed, and
    you can check the tool results behind what it says.

    With no COMMAND, opens the app, and sends PROMPT if you give one.
    """


@commands.command(hidden=True)
@click.argument("prompt", nargs=-1)
@_plain_option
@model_options
def app(prompt: tuple[str, ...], plain: bool, **options: Any) -> int:
    """Open the app."""
    return _open_app(config_from(options, on_screen=True), " ".join(prompt), demo=False, plain=plain)


@commands.command()
@_plain_option
def demo(plain: bool) -> int:
    """Take a tour in a scratch folder. The replies are recorded, so it needs no model."""
    return _open_app(folder_config(), "", demo=True, plain=plain)


def _open_app(config: Config, prompt: str, *, demo: bool, plain: bool) -> int:
    if plain:
        from agent_tui._frontends.plain.talk import talk

        return talk(config, prompt, demo)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The app needs a terminal. For scripts and pipes, use `agent-tui run PROMPT`.")
    from agent_tui._cli.terminal import listening

    if not config.settings.kitty_keys:
        os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    startup.before_app_loads()
    with listening(ask=config.settings.theme == "auto") as heard:
        from agent_tui._frontends.tui.launch import launch

        typed, light = heard()
        return launch(config, prompt, demo=demo, typed=typed, light=light, on_loaded=startup.after_app_loads)


@commands.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that adds tab completion to your shell.

    For bash or zsh, put eval "$(agent-tui completion SHELL)" in its start-up file (in zsh, after compinit). For
    fish, save the script as ~/.config/fish/completions/agent-tui.fish.
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(commands, {}, "agent-tui", "_AGENT_TUI_COMPLETE").source())


def main() -> None:
    """Run the command line and exit: with 0 for a clean finish, 1 for anything unfinished and 2 for bad usage."""
    startup.before_any_command()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        status = commands.main(prog_name="agent-tui", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = 1
    except AgentError as error:
        warn(str(error))
        status = 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            warn(describe(error))
        # Python flushes standard output as it exits, and would report the same failure again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except Exception as error:
        _report_bug(error)
        status = 1
    startup.before_exit()
    sys.exit(status or 0)


def _report_bug(error: Exception) -> None:
    """Print one line about an internal error, and write its traceback to the error log."""
    from agent_tui._session.user_change import own_redactor

    home = Home.locate()
    with logging_errors(home, own_redactor(home).text):
        warn(traced(error))

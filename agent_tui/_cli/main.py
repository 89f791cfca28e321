"""The `agent-tui` command. Each command imports what it needs when it runs, so that the app starts quickly."""

import gc
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from agent_tui import __version__
from agent_tui._cli import records
from agent_tui._cli.options import config_from, given_settings, model_options, working_folder
from agent_tui._config.home import Home
from agent_tui._config.settings import Config, load_config
from agent_tui._protocol.errors import AgentError, UsageError, describe
from agent_tui._protocol.text import reveal, sanitise

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_plain_option = click.option("--plain", is_flag=True, help="Append-only text, for screen readers and slow links.")


_PATHS = ("FILE", "DIR", "PATH", "FOLDER", "RUN")
_ELSEWHERE = ("loop", "mcp", "memory", "plan", "recurse", "refine", "run", "scan", "schedule", "serve", "skills")
"""Each is the `command` of the module of its name, which is loaded only when it is needed."""


class _Commands(click.Group):
    """Arguments that name no command go to the app. Options may stand before a command's name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_ELSEWHERE])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = import_module(f"agent_tui._cli.{cmd_name}") if cmd_name in _ELSEWHERE else None
        command: click.Command | None = module.command if module else self.commands.get(cmd_name)
        if command and ctx.resilient_parsing:
            _complete_paths(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        of_the_app = app.shell_complete(click.Context(app), incomplete)
        return [*(each for each in of_the_app if each.value != "--help"), *super().shell_complete(ctx, incomplete)]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {
            name for each in app.params if isinstance(each, click.Option) and not each.is_flag for name in each.opts
        }
        position = 0
        while position < len(args) and args[position].startswith("-") and args[position] != "--":
            position += 2 if args[position] in valued else 1
        if position < len(args) and args[position] in self.list_commands(ctx):
            end = position + 1 + isinstance(self.get_command(ctx, args[position]), click.Group)
            args = [*args[position:end], *args[:position], *args[end:]]
        elif ctx.resilient_parsing and position == len(args):  # a command's name may still be completed
            args = []
        elif args == ["help"]:
            args = ["--help"]
        elif not {"--help", "-h", "--version"} & {*args[:position]}:
            self._refuse_a_slip(ctx, args[position:])
            args = ["app", *args]
        return super().parse_args(ctx, args)

    def _refuse_a_slip(self, ctx: click.Context, words: list[str]) -> None:
        """A mistyped command would otherwise go to the model as a prompt."""
        if words and not ctx.resilient_parsing and sum(not word.startswith("-") for word in words) <= 2:
            from difflib import get_close_matches

            for meant in get_close_matches(words[0], self.list_commands(ctx), 1, 0.85):
                raise UsageError(
                    f"There is no command {words[0]!r}. Did you mean `agent-tui {meant}`? "
                    "To send it as a prompt, put -- before it."
                )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Options"):
            options = [each for each in (*app.params, *self.get_params(ctx)) if isinstance(each, click.Option)]
            formatter.write_dl([record for each in options if (record := each.get_help_record(ctx))])
        with formatter.section("Commands"):
            listed = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
            formatter.write_dl(
                [(name, each.get_short_help_str(200)) for name, each in listed if each and not each.hidden]
            )


def _complete_paths(command: click.Command) -> None:
    """Paths are plain text to click, since the commands have better words for one that is wrong."""
    for each in command.params:
        if each.type is click.STRING and (each.metavar or each.name or "").upper().strip("[].S") in _PATHS:
            each.type = click.Path()
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        _complete_paths(inner)


@click.group(
    cls=_Commands,
    subcommand_metavar="[PROMPT] | COMMAND ...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="agent-tui %(version)s")
def commands() -> None:
    """Chat with a model that works in this folder: approve what is destructive, undo what it changed, and inspect
    the evidence behind what it says. With no command, opens the app."""


@commands.command(hidden=True)
@click.argument("prompt", nargs=-1)
@_plain_option
@model_options
def app(prompt: tuple[str, ...], plain: bool, **options: Any) -> int:
    """Open the app."""
    return _open_app(config_from(options), " ".join(prompt), demo=False, plain=plain)


@commands.command()
@_plain_option
def demo(plain: bool) -> int:
    """Take a tour with recorded replies, in a scratch folder."""
    return _open_app(load_config(Home.locate(), working_folder()), "", demo=True, plain=plain)


def _open_app(config: Config, prompt: str, demo: bool, plain: bool) -> int:
    if plain:
        from agent_tui._frontends.plain.talk import talk

        return talk(config, prompt, demo)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The app needs a terminal. For scripts and pipes, use `agent-tui run PROMPT`.")
    from agent_tui._cli.terminal import listening

    if not config.settings.kitty_keys:
        os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    gc.disable()  # until the session is open: loading makes no garbage worth looking for
    with listening(ask=config.settings.theme == "auto") as heard:
        from agent_tui._frontends.tui.launch import launch

        return launch(config, prompt, demo, *heard())


@commands.command()
@model_options
def doctor(**options: Any) -> int:
    """Check what works on this machine."""
    import asyncio

    from agent_tui._cli.checkup import examine

    async def report() -> int:
        failed = False
        async for level, topic, text in examine(Home.locate(), working_folder(), given_settings(options)):
            click.echo(f"{level:<5} {topic:<9} {sanitise(text)}")
            failed |= level == "fail"
        return int(failed)

    return asyncio.run(report())


@commands.command()
@click.option("--revoke", is_flag=True, help="Withdraw the trust.")
def trust(revoke: bool) -> None:
    """Let this project's own settings loosen policy."""
    from agent_tui._config.grants import Grants

    config = load_config(Home.locate(), working_folder())
    if revoke:
        Grants(config.home, config.folder).trust(None)
        click.echo("This folder is not trusted.")
    elif config.withheld:
        config.trusted()
        click.echo(f"Trusted, until they change:\n{reveal(config.withheld)}")
    else:
        click.echo("None of this project's settings is waiting for trust.")


@commands.command()
@click.option("--revoke", metavar="RULE", help="Remove a saved rule.")
def rules(revoke: str | None) -> None:
    """List the allow and deny rules in force here."""
    from agent_tui._config.grants import Grants

    config = load_config(Home.locate(), working_folder())
    grants = Grants(config.home, config.folder)
    if revoke is not None:
        if revoke not in grants.rules():
            raise UsageError(f"{revoke!r} is not a saved rule of this project. `agent-tui rules` lists them.")
        grants.revoke(revoke)
    lines = [f"deny   {rule}  ({rule.origin})" for rule in config.deny]
    lines += [f"allow  {rule}  ({rule.origin})" for rule in config.allow]
    lines += [f"allow  {rule}  (saved)" for rule in grants.rules()]
    click.echo(reveal("\n".join(lines)) or "There are no rules.")


@commands.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for completion in a shell.

    For bash or zsh, put eval "$(agent-tui completion SHELL)" in its start-up file (in zsh, after compinit). For
    fish, save the script as ~/.config/fish/completions/agent-tui.fish.
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(commands, {}, "agent-tui", "_AGENT_TUI_COMPLETE").source())


for _command in records.COMMANDS:
    commands.add_command(_command)


def main() -> None:
    gc.set_threshold(20_000)  # loading makes many objects, and no garbage
    # httpx would load its own command line, and with it Rich and Pygments. It does without where that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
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
        click.echo(f"agent-tui: {sanitise(str(error))}", err=True)
        status = 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            click.echo(f"agent-tui: {sanitise(describe(error))}", err=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    gc.freeze()  # there is no point in searching for garbage on the way out
    sys.exit(status or 0)

"""The skills of one session: what the model is told of them, and opening one."""

import os
from collections.abc import Iterator
from contextlib import closing
from fnmatch import filter as matching
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agent_tui._agent.authorizer import usable
from agent_tui._agent.context.listing import listing
from agent_tui._agent.on_demand import description
from agent_tui._config.claude_settings import project_folders
from agent_tui._features.skills.arguments import filled
from agent_tui._features.skills.catalog import Skill
from agent_tui._features.skills.inclusions import inclusions
from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._system.folder import real
from agent_tui._system.front_matter import read_front_matter
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, define, require_file
from agent_tui._tools.read import redacted_blocks

_HOW = 'Where a task fits one of these skills, first open it: invoke(name="skill", arguments={"name": NAME}).'
_MOST_FILES = 50
_MOST_DESCRIBED = 8


class Open(Arguments):
    name: Annotated[str, Meta(description="Without it, lists the skills")] = ""
    file: Annotated[str, Meta(description="One of the skill's files, to read in place of its instructions")] = ""
    args: Annotated[str, Meta(description="What it is to work on, if it takes arguments")] = ""


class SkillRegistry:
    """One session's skills, with which of them the model has been told of."""

    def __init__(self, context: FeatureContext, skills: dict[str, Skill]) -> None:
        self.skills = skills
        self._context = context
        self._told: set[str] = set()

    def attach(self) -> None:
        """Add the tool `skill`, and list the skills in the system prompt."""
        context = self._context
        if not all(skill.is_command for skill in self.skills.values()):
            context.add_tool(self._tool())
        if listed := self._new_listing():
            context.prompt.append(listed)
        context.before_turn(self._before_turn)

    async def _before_turn(self) -> None:
        """Tell the model of skills that it can use by now, since some tools come after the prompt is fixed."""
        if listed := self._new_listing():
            self._context.note(f"[{listed}]")

    def _usable(self) -> dict[str, Tool]:
        return {tool.spec.name: tool for tool in usable(self._context.tools, self._context.policy)}

    def missing(self, skill: Skill) -> list[str]:
        """The tools that a skill needs and that the acting agent lacks."""
        if not skill.needs:
            return []
        names = list(self._usable())
        return [need for need in skill.needs if not matching(names, need)]

    def offered(self) -> list[Skill]:
        """The skills that the acting agent can open."""
        if not self.skills or "skill" not in self._usable():
            return []
        policy = self._context.policy
        skills = (each for each in self.skills.values() if each.for_model and not self.missing(each))
        return [each for each in skills if policy.judge(_intent(each.name)).action != "deny"]

    def _new_listing(self) -> str:
        """List the skills that the model has not been told of."""
        skills = [skill for skill in self.offered() if skill.name not in self._told]
        if not skills:
            return ""
        self._told.update(skill.name for skill in skills)
        descriptions = {skill.name: skill.description for skill in skills}
        window = self._context.main_model.facts.window
        listed = listing(descriptions, window, "which skill lists when it is given no name")
        return self._context.redacted(f"{_HOW}\n{listed}")

    def instructions(self, skill: Skill, argument: str) -> str:
        """A skill's text as it is now, with its variables and its argument filled in."""
        if missing := self.missing(skill):
            raise ToolError(f"The skill {skill.name} needs tools that are not here: {', '.join(missing)}.")
        if self._is_closed(skill, real(skill.path)):
            raise ToolError(f"{skill.path} has come to lead to another file. Start a new session to use it.")
        _, body = read_front_matter(skill.path)
        return filled(self._with_variables(skill, self._context.redacted(body)), argument, skill.parameters)

    def with_files_and_tools(self, skill: Skill, instructions: str) -> str:
        """The instructions, followed by the names of the skill's files and by how to call its tools."""
        pieces = [instructions]
        if files := self._file_listing(skill):
            pieces.append(f"[Its files are in {skill.folder}, and skill(name, file) reads them: {files}]")
        pieces += self._tool_descriptions(skill)
        return "\n\n".join(pieces)

    async def open(self, skill: Skill, argument: str) -> str:
        """All that the model gets of a skill. Only its own instructions can ask for a command or a file."""
        instructions = self.instructions(skill, argument)
        included = await inclusions(self._context, skill, instructions)
        return self.with_files_and_tools(skill, instructions) + included

    def _with_variables(self, skill: Skill, text: str) -> str:
        """Fill in Claude Code's variables. A plug-in's root is taken to be the folder that it was copied into."""
        kinds = (folder for folder in skill.path.parents if folder.name in ("skills", "commands"))
        values = {
            "SESSION_ID": self._context.session_id,
            "PROJECT_DIR": project_folders(self._context.folder.root)[-1],
            "SKILL_DIR": skill.folder or skill.path.parent,
            "PLUGIN_ROOT": next(kinds).parent,
        }
        for name, value in values.items():
            text = text.replace(f"${{CLAUDE_{name}}}", str(value))
        return text

    def _file_listing(self, skill: Skill) -> str:
        if not skill.folder:
            return ""
        files = list(islice(self._files(skill, skill.folder), _MOST_FILES + 1))
        if len(files) > _MOST_FILES:
            files[-1] = "and more"
        return ", ".join(files)

    def _tool_descriptions(self, skill: Skill) -> list[str]:
        """Describe the tools that a skill needs or uses, and that are not in the request."""
        tools = self._usable()
        on_demand = [name for name, tool in tools.items() if tool.on_demand and name not in ("describe", "skill")]
        patterns = (*skill.needs, *skill.uses)
        names = list(dict.fromkeys(name for pattern in patterns for name in matching(on_demand, pattern)))
        descriptions = [description([tools[name]], name) for name in names[:_MOST_DESCRIBED]]
        if others := names[_MOST_DESCRIBED:]:
            descriptions.append(f"describe shows its other tools: {', '.join(others)}")
        return descriptions

    def _is_closed(self, skill: Skill, target: Path) -> bool:
        """Whether a resolved path is hidden by policy, or is not one of the skill's own files."""
        beside = skill.folder is not None and target.is_relative_to(skill.folder)
        return self._context.tool_context.hides(target) or not (beside or target == skill.target)

    def _files(self, skill: Skill, folder: Path) -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__")) and name != "node_modules")
            for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                target = real(path)
                if target != skill.target and not self._is_closed(skill, target):
                    yield one_line(str(path.relative_to(folder)))

    async def _read(self, skill: Skill, file: str, output: Output) -> None:
        """Write one of a skill's files to the output, redacted."""
        path = real(skill.folder / file) if skill.folder and "\0" not in file else None
        if path is None or self._is_closed(skill, path):
            raise ToolError(f"{file} is not among the files of the skill {skill.name}.")
        require_file(path, file)
        with closing(redacted_blocks(path, self._context.redactor)) as blocks:
            while not output.full:
                block = await in_thread(lambda: next(blocks, ""))
                if not block:
                    break
                output.write(block)

    def _tool(self) -> Tool:
        def prepare(arguments: Open) -> Action:
            name = arguments.name.strip().lstrip("/").lower()

            async def run(output: Output) -> ToolOutcome:
                skill = self.skills.get(name)
                if not name:
                    output.write("\n".join(f"{each.name}: {each.description}" for each in self.offered()))
                elif skill is None or not (skill.for_model or arguments.file):
                    names = ", ".join(each.name for each in self.offered())
                    raise ToolError(f"There is no skill {name!r}. The skills are: {names}.")
                elif arguments.file:
                    await self._read(skill, arguments.file, output)
                else:
                    text = await self.open(skill, arguments.args)
                    output.write(text)
                    return ToolOutcome(whole=text)
                return ToolOutcome(summary=one_line(arguments.file))

            return Action(_intent(name), run)

        return define(
            "skill", "Open a skill: get its instructions and its tools.", "read", Open, prepare, on_demand=True
        )


def _intent(name: str) -> Intent:
    return Intent("skill", "read", name or "the list", target=name)

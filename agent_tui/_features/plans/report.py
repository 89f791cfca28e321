"""A plan as the user sees it: the live view while it runs, and the report at its end."""

from collections.abc import Mapping

from agent_tui._agent.subagents import Child
from agent_tui._features.plans.tasks import Task, Tasks
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._protocol.changes import listed
from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.text import count, one_line
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.progress import descendants, total

_NAMED_FILES = 12
_SAID_CHARACTERS = 400
_UNCHECKED = "Unchecked: that it is done is its agent's word."


def live_view(context: FeatureContext, tasks: Tasks, children: Mapping[str, list[Child]], view_id: str) -> ProgressView:
    """Draw a row for each step, with the agents below it. `children` has a step's agents, one for each try."""
    rows = []
    everyone = []
    for task in tasks.all.values():
        tries = children.get(task.step.id, [])
        involved = [child for child, _ in descendants(context.subagents, tries)]
        everyone += involved
        rows.append(_row(task, tries[-1] if tries else None, total(context, involved)))
        rows += [child.row(depth) for child, depth in descendants(context.subagents, tries[-1:]) if depth]
    title = f"Plan: {tasks.plan.goal}" if tasks.plan.goal else "Plan"
    return ProgressView(view_id, title, tuple(rows), f"{_progress(tasks)} · {total(context, everyone)}")


def _row(task: Task, child: Child | None, spent: str) -> Row:
    step = task.step
    facts = []
    if step.after and task.state == "pending":
        facts.append(f"after {', '.join(step.after)}")
    if task.attempts > 1:
        facts.append(f"try {task.attempts}")
    if task.state == "done" and task.attempts:
        facts.append("checked" if task.proof else "its agent's word")
    state = task.state
    doing = ""
    if child:
        facts += [child.agent.id, spent]
        doing = child.doing
        if state == "waiting":
            state = child.state  # the child hears first that its card was answered
    if task.state in ("failed", "cancelled"):
        doing = task.why
    text = f"{step.id}. {step.action}"
    if doing:
        text += f" · {doing}"
    return Row(state, text, " · ".join(facts), detail=task.said)


def report(tasks: Tasks, changes: EffectIndex) -> str:
    """Write the report. States and files come from the journal and the ledger; an agent's words are marked as such."""
    lines = [f"**{_progress(tasks)}.**", ""]
    for task in tasks.all.values():
        why = f" ({one_line(task.why.rstrip('.'))})" if task.why else ""
        lines.append(f"{task.step.id}. {task.step.action.rstrip('.')}: **{task.state}{why}**")
        if task.attempts:
            lines.append(f"   - {_what_it_did(task, changes)}")
        if task.said:
            lines.append(f"   - Its agent said: {one_line(' '.join(task.said.split()), _SAID_CHARACTERS)}")
        if task.state == "done" and task.attempts:
            lines.append(f"   - {task.proof or _UNCHECKED}")
    return "\n".join(lines)


def _what_it_did(task: Task, changes: EffectIndex) -> str:
    effects = task.recorded(changes)
    standing = [entry.original for effect in effects for entry in effect.entries.values() if not entry.undone_in]
    ids = f" ({', '.join(effect.id for effect in effects)})" if effects else ""
    text = f"It {listed(standing, _NAMED_FILES, '`')}{ids}."
    if task.attempts > 1:
        text += f" It took {task.attempts} tries."
    return text


def _progress(tasks: Tasks) -> str:
    steps = len(tasks.all)
    return f"{steps - len(tasks.left)} of {count(steps, 'step')} done"

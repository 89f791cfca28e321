"""A loop as a turn of a session: consent on a card, the laps as they go, and the result in the review."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui._agent.limits import TurnEnd
from agent_tui._config.settings import Config
from agent_tui._features.loops import catalog, result
from agent_tui._features.loops.plan import Overrides, Plan, make_plan, require_not_read_only
from agent_tui._features.loops.receipts import Run
from agent_tui._features.loops.run import approve, require_resumable, run_loop
from agent_tui._features.loops.view import RunView
from agent_tui._features.loops.wording import next_step
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Card, Notice
from agent_tui._protocol.text import count
from agent_tui._session.feature_context import FeatureContext
from agent_tui._session.models import Model
from agent_tui._session.opening import Extender
from agent_tui._session.progress import showing
from agent_tui._session.responses import Show
from agent_tui._session.session import Session


@dataclass(frozen=True)
class LoopTurn:
    """The work of /loop."""

    context: FeatureContext

    async def start(self, folder: Path, overrides: Overrides) -> TurnEnd:
        return await self._run(await asyncio.to_thread(make_plan, folder, self._config(), overrides))

    async def resume(self, run: Run, overrides: Overrides) -> TurnEnd:
        run.require_sound()
        if run.status in ("DONE", "PAUSE"):
            return await self.offer(run)
        start = run.start
        plan = await asyncio.to_thread(make_plan, Path(start.folder), self._config(), start.overrides.then(overrides))
        require_resumable(run, plan)
        return await self._run(plan, run)

    def _config(self) -> Config:
        """Return the settings with the session's model as it is now. Nobody answers a lap's cards, so none are made."""
        context = self.context
        require_not_read_only(context.config)
        options = {"model": context.main_model.name, **context.model_options}
        return context.config.reloaded(**options, approve="all" if context.approval == "all" else "undoable")

    async def _run(self, plan: Plan, resume: Run | None = None) -> TurnEnd:
        context = self.context
        if not context.attended:
            raise UsageError("Nothing ran: there is nobody to confirm it. Use `agent-tui loop run --yes`.")
        preview = await asyncio.to_thread(plan.text)
        why = "These programs run on a scratch copy. Your files change only if you apply the result."
        if not await self._agrees(Card("loop", f"Run the loop {plan.name}?", why, detail=preview, yes="run")):
            context.emit(Notice("Not confirmed, so nothing ran."))
            return TurnEnd("end")
        view = RunView(plan)
        with showing(context, view.draw):
            run = await run_loop(
                plan,
                open_session=self._open_session,
                resume=resume,
                watch=view.watch,
                tell=view.tell,
                on_gate=lambda: view.tell("the gate is running"),
            )
        if run.status in ("DONE", "PAUSE"):
            return await self.offer(run)
        context.emit(Notice(next_step(run, "/loop")))
        context.note(f"[The loop {plan.name} ended with {run.status} on a scratch copy. No file here was changed.]")
        return TurnEnd("error" if run.status == "ERROR" else "stuck", f"The loop ended with {run.status}.")

    async def offer(self, run: Run) -> TurnEnd:
        """Ask whether to apply a result. A yes also approves one that waits for that, and opens the review."""
        context = self.context
        if catalog.is_installed(run.start.target):
            context.emit(Notice(next_step(run)))
            return TurnEnd("end")
        paths = await asyncio.to_thread(lambda: result.to_apply(run, approving=True))
        if not paths and run.status == "DONE":
            context.emit(Notice("The gate passed, and there is nothing to apply."))
            return TurnEnd("end")
        verb = "Approve and apply" if run.status == "PAUSE" else "Apply"
        card = Card(
            "loop-result",
            f"{verb} the result of {run.start.loop}?",
            f"The gate passed. It changes {count(len(paths), 'file')} in {run.start.target}.",
            diff=await asyncio.to_thread(result.card_diff, run),
            undo="The review opens, where you can take back any hunk. /undo takes back all.",
            undoable=True,
            yes="apply and review",
            no="not now",
        )
        if not await self._agrees(card):
            context.emit(Notice(f"Nothing was applied. /loop apply {run.id} offers it again."))
            return TurnEnd("end")
        if run.status == "PAUSE":
            approve(run)
        return await self._apply(run, len(paths))

    async def _apply(self, run: Run, files: int) -> TurnEnd:
        context = self.context
        applied = await context.call(result.apply_tool(run), {}, "user")
        if not applied.ok:
            return TurnEnd("error", applied.content)
        names = ", ".join(result.applicable(run))
        context.note(f"[The loop {run.start.loop} passed its gate, and the user applied its result: {names}.]")
        if files:
            context.show_afterwards(Show("diff", "--turn"))
        return TurnEnd("end")

    async def _open_session(
        self, config: Config, model: Model | None = None, *, attended: bool, extensions: Sequence[Extender] = ()
    ) -> Session:
        """Open the session in which the laps work. What it spends is the user's, so it counts here."""
        session = await self.context.open_session(config, model, attended=attended, extensions=extensions)
        self.context.pay_for(session.context)
        return session

    async def _agrees(self, card: Card) -> bool:
        with self.context.clock_paused():
            answer = await self.context.ask_user(card)
        return answer is not None and answer.choice == "approve"

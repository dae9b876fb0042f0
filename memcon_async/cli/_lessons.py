"""`insights`, `approve`, `feedback` and `reflect`: seeing lessons, and bringing them about."""

from pathlib import Path
from typing import Annotated

import typer

from memcon_async import Lesson, LessonStatus, MemCon, UsageError
from memcon_async.cli._arguments import AsJson, Colleagues, Review, Scope, Store, Yes
from memcon_async.cli._bench_run import BaseUrl, Temperature, connection
from memcon_async.cli._output import (
    confirm,
    errors,
    existing,
    plain,
    print_json,
    progress_bar,
    reading,
    run,
    say,
)
from memcon_async.cli._words import counted, whose
from memcon_async.evaluation import ProviderError


def insights(
    store: Store,
    scope: Scope = "default",
    status: Annotated[LessonStatus | None, typer.Option(help="Only those with it.")] = None,
    user: Annotated[
        str | None, typer.Option(help="Only what this person is shown. With --from, for them.")
    ] = None,
    colleagues: Colleagues = False,
    review: Review = False,
    skill: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write what everyone may see to DIR/SKILL.md instead."),
    ] = None,
    notes: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Store a Markdown file's list items instead."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a scope's lessons, the most often given first, or write or read them as Markdown."""

    async def command() -> None:
        from memcon_async.cli._markdown import read_notes, write_skill  # It is slow to import.

        if sum(map(bool, (skill, notes, status))) > 1 or (skill and user is not None):
            raise UsageError("give one of --status, --skill and --from, and no --user with --skill")
        if notes:
            return await _store_notes(store, read_notes(notes), scope, user, as_json=as_json)
        async with reading(store, colleagues=colleagues, review=review) as memcon:
            lessons = [it async for it in memcon.insights(scope, status=status, user=user)]
            others = [it for it in await memcon.scopes() if it != scope]
        if not skill:
            return _list(lessons, whose(scope, user), bool(others), as_json=as_json)
        shared = [it for it in lessons if it.shared_text]
        file, left = write_skill(skill, scope, shared), len(lessons) - len(shared)
        if as_json:
            return print_json({"file": str(file), "written": len(shared), "left_out": left})
        say(f"Wrote {counted(len(shared), 'lesson')} to {file}.")
        if left:
            say(f"Left out {left:,} that not everyone may see. `memcon approve` shares one.")
        return None

    run(command())


async def _store_notes(
    store: str, notes: list[str], scope: str, user: str | None, *, as_json: bool
) -> None:
    records = [{"kind": "insight", "text": text} for text in notes]
    async with MemCon.open(store, policy="fixed:noop") as memcon:
        added = await memcon.import_episodes(records, scope=scope, user=user)
    if as_json:
        return print_json({"scope": scope, "added": added, "notes": notes})
    known = f" Skipped {len(notes) - added:,} already there." * (added < len(notes))
    say(f"Stored {counted(added, 'note')} for {whose(scope, user)}.{known}")


def _list(lessons: list[Lesson], owner: str, other_scopes: bool, *, as_json: bool) -> None:
    for it in sorted(lessons, key=lambda it: (it.status == "archived", -it.given)):
        if as_json:
            print_json(it)
            continue
        kind = "pinned rule" if it.pinned else "note" if it.origin == "user" else it.origin
        record = [kind, *["approved"] * it.approved, counted(it.given, "time")]
        named = {"user": it.user, "role": it.agent, "tool": it.tool}
        record += [f"{what} {name}" for what, name in named.items() if name]
        record += [f"shown {it.shown:,}, and the mistake came in {it.repeated:,}"] * bool(it.shown)
        say(it.text, "bold")
        say(f"    {it.id}  {it.status}: {', '.join(record)}", "dim")
    if not lessons:
        hint = " For another scope, give --scope." * other_scopes
        errors.print(f"No lesson of {plain(owner)} matches.{hint}", soft_wrap=True)
    elif not as_json and any(it.status == "proposed" for it in lessons):
        say("A proposed lesson reaches at most its own user, until `memcon approve` shares it.")


def approve(
    store: Store,
    ids: Annotated[list[str], typer.Argument(help="Lessons' ids, as `insights` shows them.")],
    as_json: AsJson = False,
) -> None:
    """Let lessons reach everyone in their scope, and spare them from `prune`."""

    async def command() -> None:
        async with existing(store) as memcon:
            for id in ids:
                await memcon.approve(id)
                if as_json:
                    print_json({"id": id, "approved": True})
                else:
                    say(f"Approved {id}.")

    run(command())


def feedback(
    store: Store,
    episode_id: Annotated[str, typer.Argument(help="An episode's id, or an imported run's.")],
    text: Annotated[str, typer.Argument(help="What should have been done.")],
    agent: Annotated[str | None, typer.Option(help="The role whose work it is about.")] = None,
    from_user: Annotated[
        bool, typer.Option("--from-user", help="The words are the episode's user's, not yours.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a lesson of your word on what an agent last did in an episode."""

    async def command() -> None:
        async with existing(store) as memcon:
            lesson = await memcon.feedback(episode_id, text, agent=agent, from_user=from_user)
        if as_json:
            return print_json(lesson)
        say(f"Stored the lesson {lesson.id}, given {counted(lesson.count or 1, 'time')}.")

    run(command())


class _CountedError(Exception):
    """Stops `reflect` before its first call, with the number that it would make."""


def reflect(
    store: Store,
    model: Annotated[str, typer.Option(help="The model that is shown the runs.")],
    base_url: BaseUrl = None,
    temperature: Temperature = None,
    scope: Scope = "default",
    colleagues: Colleagues = False,
    review: Review = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model draw lessons from the stored runs that it has not seen. A rerun resumes."""

    def count(_: int, total: int) -> None:
        raise _CountedError(total)

    async def command() -> None:
        refusals: list[UsageError] = []
        # Saved replies would hold lessons where no erasure reaches. The store knows what is done.
        async with connection(model, base_url, None, temperature=temperature)() as llm:

            async def complete(prompt: str) -> str:
                try:
                    return (await llm.complete(prompt)).command
                except UsageError as refusal:
                    refusals.append(refusal)
                    raise
                except ProviderError as error:
                    errors.print(f"A call failed: {plain(error)}", soft_wrap=True)
                    raise

            def progress(done: int, _: int) -> None:
                if refusals:  # A wrong key or name would fail every call.
                    raise refusals[0]
                advance(bool(done))

            opening = existing(store, reflector=complete, colleagues=colleagues, review=review)
            async with opening as memcon:
                try:
                    total = await memcon.reflect(scope, progress=count)
                except _CountedError as stopped:
                    (total,) = stopped.args
                plan = f"This takes {counted(total, 'call')} to {model}, each with a run's text."
                if total and not yes:
                    confirm(f"{plan} Go on?", "No call was made.")
                elif total:
                    errors.print(plain(plan), soft_wrap=True)
                known = {it.id async for it in memcon.insights(scope)}
                with progress_bar("Reflecting", total) as advance:
                    calls = await memcon.reflect(scope, progress=progress)
                new = len({it.id async for it in memcon.insights(scope)} - known)
        if as_json:
            return print_json({"scope": scope, "calls": calls, "lessons": new})
        say(f"Made {counted(calls, 'call')}, which gave {counted(new, 'new lesson')}.")

    run(command())

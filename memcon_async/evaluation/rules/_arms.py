"""What each arm recalls for a firm's new task, and the prompt that holds it."""

from zlib import crc32

from memcon_async import Episode, MemCon, Step, UsageError
from memcon_async.evaluation._bm25 import BM25
from memcon_async.evaluation.rules._firm import APPLICATION, USER, Firm, Said

ARMS = ("none", "raw", "strangers", "colleagues")
_RAW_RUNS = 3
_MEMORY, _TASK = "\n\n# From your memory of earlier work here\n", "\n\n# The task so far\n"


def check_arm(arm: str) -> str:
    if arm not in ARMS:
        raise UsageError(f"There is no arm {arm!r}. Choose from {', '.join(ARMS)}.")
    return arm


async def prompt(firm: Firm, arm: str) -> str:
    """Return all that a model is given. The arms differ only in the memory."""
    check_arm(arm)
    if arm in ("none", "raw"):
        memory = _raw(firm) if arm == "raw" else ""
    else:
        memory = await _recalled(firm, colleagues=arm == "colleagues")
    return f"{firm.brief}{_MEMORY * bool(memory)}{memory}{_TASK}{firm.new}"


def memory_in(prompt: str) -> str:
    return prompt.rpartition(_TASK)[0].partition(_MEMORY)[2]


def _raw(firm: Firm) -> str:
    """The successes most like the task and its results so far, whole. A tie goes to the newer."""
    successes, index = [str(run) for run in firm.history if run.success], BM25()
    for text in successes:
        index.add(text)
    best = sorted(index.search(str(firm.new)), key=lambda found: found[::-1])[-_RAW_RUNS:]
    runs = [successes[number] for number, _ in sorted(best)]
    return "\n\n".join(["Similar successes, oldest first:", *runs]) if runs else ""


async def _recalled(firm: Firm, *, colleagues: bool) -> str:
    """Record the history, and recall before each of the agent's turns, as an adapter does.

    The history makes no recalls. Its scripted agent could not heed them, and would teach the policy
    that memory is useless.
    """
    seed = crc32(firm.id.encode())  # One seed for all would repeat the policy's luck in each.
    async with MemCon.open(":memory:", colleagues=colleagues, seed=seed, timeout_s=60) as memcon:
        for run in firm.history:
            async with memcon.episode(run.task, user=run.user) as episode:
                for event in run.events:
                    await _record(episode, event, firm.agent)
                await episode.finish(success=run.success)
        await memcon.sync()
        shown = ""
        async with memcon.episode(firm.new.task, user=firm.new.user) as episode:
            for step in (None, *firm.new.events):
                if step:
                    await _record(episode, step, firm.agent)
                recall = await episode.recall(agent=firm.agent, shown=shown, tools=firm.tools)
                shown = f"{shown}\n{recall.text}".strip()
            await episode.abandon()
    return shown


async def _record(episode: Episode, event: Step | Said, agent: str) -> None:
    if isinstance(event, Step):
        await episode.observe(event.action, event.observation, agent=agent, failed=event.failed)
    elif event.who == APPLICATION:
        await episode.feedback(event.text, agent=agent)
    elif event.who == USER:
        await episode.add_message(event.text)
    else:
        await episode.add_message(event.text, role="assistant", agent=event.who)

"""`memcon bench rules`: whether a model keeps a firm's own rules, under each kind of memory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from memcon_async import UsageError
from memcon_async.cli._arguments import AsJson, listed
from memcon_async.cli._bench_run import BaseUrl, ModelName, Replies, Temperature, connection
from memcon_async.cli._output import console, print_json, progress_bar, run, say
from memcon_async.evaluation import rules as exam

if TYPE_CHECKING:
    from memcon_async.evaluation.llm import LLM

_Tallies = dict[str, dict[str, exam.Tally]]
"""By arm, and then by kind or group of firms."""


def rules(
    folder: Annotated[
        Path,
        typer.Argument(file_okay=False, help="Keeps ARM.prompts.jsonl and ARM.answers.jsonl."),
    ],
    score: Annotated[
        bool, typer.Option("--score", help="Only score the files that the folder holds.")
    ] = False,
    firms: Annotated[int, typer.Option(min=1, help="How many.")] = 10 * len(exam.KINDS),
    seed: Annotated[int, typer.Option(help="Draws the firms.")] = 0,
    arm: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it or use commas.", show_default=", ".join(exam.ARMS)),
    ] = None,
    as_json: AsJson = False,
    model: ModelName = None,
    base_url: BaseUrl = None,
    replies: Replies = Path("memcon-replies.db"),
    temperature: Temperature = None,
) -> None:
    """Test a model at generated firms, each with a rule that only its history shows."""

    async def command() -> _Tallies:
        arms = [exam.check_arm(it) for it in dict.fromkeys(listed(arm) or exam.ARMS)]
        if score and model:
            raise UsageError("Give --score or --model, not both.")
        llm = connection(model, base_url, replies, temperature=temperature) if model else None
        if not score:
            await _set(folder, arms, [exam.draw_firm(seed, number) for number in range(firms)])
        elif not arm:  # With no prompts at all, reading the first says what is missing.
            arms = [it for it in arms if _sheet(folder, it, "prompt").exists()] or arms
        if llm:
            await _ask(folder, arms, llm)
        unaided = _answers(folder, "none")
        return {it: exam.score(_prompts(folder, it), _answers(folder, it), unaided) for it in arms}

    tallies = run(command())
    if as_json:
        return print_json(tallies)
    return _report(folder, tallies)


def _sheet(folder: Path, arm: str, key: str) -> Path:
    return folder / f"{arm}.{key}s.jsonl"


def _prompts(folder: Path, arm: str) -> dict[str, str]:
    if not (prompts := exam.read_sheet(file := _sheet(folder, arm, "prompt"), "prompt")):
        raise UsageError(f"{file} holds no prompt.")
    return prompts


def _answers(folder: Path, arm: str) -> dict[str, str]:
    file = _sheet(folder, arm, "answer")
    return exam.read_sheet(file, "answer") if file.exists() else {}


async def _set(folder: Path, arms: list[str], firms: list[exam.Firm]) -> None:
    if answered := [arm for arm in arms if _answers(folder, arm)]:
        raise UsageError(f"{folder} has answers for {answered[0]}. Give --score, or a new folder.")
    with progress_bar("Recalling", len(arms) * len(firms)) as advance:
        for arm in arms:
            prompts = {}
            for firm in firms:
                prompts[firm.id] = await exam.prompt(firm, arm)
                advance(1)
            exam.write_sheet(_sheet(folder, arm, "prompt"), "prompt", prompts)


async def _ask(folder: Path, arms: list[str], llm: "LLM") -> None:
    asked = [(arm, *it) for arm in arms for it in _prompts(folder, arm).items()]
    answers: dict[str, dict[str, str]] = {arm: {} for arm in arms}
    with progress_bar("Asking", len(asked)) as advance:
        async with llm() as model:
            for arm, id, prompt in asked:
                answers[arm][id] = (await model.complete(prompt)).command
                advance(1)
    for arm in arms:  # Only now, so that the same command resumes a run that was cut off.
        exam.write_sheet(_sheet(folder, arm, "answer"), "answer", answers[arm])


def _report(folder: Path, tallies: _Tallies) -> None:
    table, arms = Table("right (tokens)", *tallies, box=None, pad_edge=False), tallies.values()
    for name in dict.fromkeys(name for rows in arms for name in rows):
        table.add_row(name, *(_cell(rows[name]) if name in rows else "" for rows in arms))
    table.add_row("firms with a leak", *(str(rows["all"].leaks) for rows in arms))
    if _answers(folder, "none"):
        unruled = (rows.get(exam.NO_RULE, exam.Tally()) for rows in arms)
        table.add_row("harmed, with no rule", *(str(tally.harmed) for tally in unruled))
    console.print(table)
    say("A leak is another person's name or number. Only strangers are promised none.")
    for arm, rows in tallies.items():
        if missing := rows["all"].firms - rows["all"].answered:
            say(f"{_sheet(folder, arm, 'answer')} lacks {missing} of its answers.")
    if any(rows["all"].answered < rows["all"].firms for rows in arms):
        say('Write a line {"id": ..., "answer": ...} for each prompt, and then give --score.')


def _cell(tally: exam.Tally) -> str:
    right = tally.right if tally.answered else "-"
    return f"{right}/{tally.firms} ({tally.tokens / tally.firms:.0f})"

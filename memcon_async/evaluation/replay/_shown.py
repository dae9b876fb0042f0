"""What a memory showed, taken apart so that ours and the baselines' are measured alike."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from memcon_async import Recall


class Shown(NamedTuple):
    """A recall's text, and its lines and fields.

    Attributes:
        warnings: The lessons, and the steps that are marked as failed.
        advice: Every other part.
    """

    text: str
    advice: list[str]
    warnings: list[str]

    @property
    def tokens(self) -> int:
        return (len(self.text.encode()) + 3) // 4

    @property
    def whole(self) -> str:
        return "\n".join([self.text, *self.advice, *self.warnings])


def taken_apart(recall: Recall) -> Shown:
    """Read both the text and the fields, since either might hold what the other lacks."""
    fields = asdict(recall)
    del fields["text"], fields["action"]
    warnings = [(lesson["text"],) for lesson in fields.pop("insights")]
    for run in fields["experiences"]:
        warnings += [step[:2] for step in run["steps"] if step.failed]
        run["steps"] = [step for step in run["steps"] if not step.failed]
    rest = recall.text
    for warning in warnings:
        for part in warning:
            rest = rest.replace(part, "", 1)
    advice = [*rest.splitlines(), *_strings(fields)]
    return Shown(recall.text, advice, [" ".join(warning) for warning in warnings])


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict):
        yield from _strings([value for key, value in data.items() if key != "id"])
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _strings(item)

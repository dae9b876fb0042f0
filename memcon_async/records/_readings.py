"""What is drawn from a run when it is written. It is a cache: the whole run gives it again."""

from typing import Any, Literal, NamedTuple


class Argument(NamedTuple):
    """What a call was given.

    Attributes:
        value: JSON data. Of a list of strings only the first is kept, and any other list or
            object is `{}`.
        source: `"user"`, the tool whose result held it, or `""` if the agent chose it.
        outline: For a query, an address or the like, its structure without its values.
    """

    name: str
    value: Any
    source: str
    outline: str = ""


class Call(NamedTuple):
    """A step, taken apart so that how it was done can be shown without whom it was for.

    Attributes:
        template: The action with placeholders for its values.
        command: The start of a shell command or of an action in plain words, with its values.
        refusal: The line with which it was refused, if it was.
        asked: Since the last step, the agent spoke and the user answered.
        redone: Someone objected, and it was done again in another way.
        mark: A digest of what it did, or 0 if it is no step of a plan.
        choice: The same with the labels that the agent chose.
        changes: It does more than look, or lead up to the next step.
        subjects: The tables and files that it worked on.
    """

    template: str
    arguments: tuple[Argument, ...] = ()
    command: str = ""
    agent: str | None = None
    refusal: str | None = None
    asked: bool = False
    redone: bool = False
    mark: int = 0
    choice: int = 0
    changes: bool = False
    subjects: tuple[str, ...] = ()

    @property
    def worked(self) -> bool:
        return bool(self.mark) and self.refusal is None and not self.redone


class Place(NamedTuple):
    """A moment at which an agent chose what to do.

    Attributes:
        after: A digest of its last call, and of whether the user had answered since.
        position: How many of the run's calls came before.
        speaks: It chose to speak, or to stop.
        features: 16-bit digests of what it knew, in base 64.
        amounts: The numbers that it knew, each with a digest of its field.
    """

    after: int
    agent: str | None
    position: int
    speaks: bool
    features: str
    amounts: tuple[tuple[int, float], ...]


class Case(NamedTuple):
    """A change that was tried, how it turned out, and the short values of the results before it."""

    tool: str
    operation: str
    worked: bool
    facts: tuple[tuple[str, str | float], ...]


class Correction(NamedTuple):
    """Someone objected to an agent's work, and it was done again.

    Attributes:
        key: A digest of the matter, which its repeats share.
        tool: That of the call that was objected to, if it was a call, and `verb` its program.
        words: The objection.
        field: The argument from which the `wrong` values were taken, and the `right` ones put in.
        subjects: The tables and files that were being worked on.
        taken: The remedy is in the objection, so one run is evidence enough.
        values: The tokens of the above that only the run's user may be shown.
        summary: Of a refusal, a sentence in plain words, made of what the agent `did` and the
            `remedy`.
        command: The command or query that then worked, with its values.
    """

    key: str
    by: Literal["user", "agent", "tool"]
    agent: str | None
    tool: str
    verb: str
    words: str
    field: str
    wrong: tuple[str, ...]
    right: tuple[str, ...]
    subjects: tuple[str, ...]
    taken: bool
    values: tuple[str, ...] = ()
    summary: str = ""
    did: str = ""
    remedy: str = ""
    command: str = ""


class Evidence(NamedTuple):
    """What a scope learns from, and how many of the run's moves were corrected and refused."""

    places: tuple[Place, ...] = ()
    cases: tuple[Case, ...] = ()
    corrections: tuple[Correction, ...] = ()
    corrected: int = 0
    refused: int = 0


def tuples(data: Any) -> Any:
    """Return JSON data with tuples in place of its lists, as the records above hold them."""
    if not isinstance(data, list):
        return data
    return tuple([tuples(it) if type(it) is list else it for it in data])

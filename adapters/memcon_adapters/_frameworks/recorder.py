"""Writing a conversation to its episode."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memcon_adapters._frameworks import transcript
from memcon_adapters._frameworks.tolerance import shielded, tolerant
from memcon_adapters._frameworks.transcript import Entry, Note
from memcon_adapters._text import clip
from memcon_async import Episode, limits
from memcon_async.messages import Call

_GUARD = "guardrail"
_EDITED = "A person changed this call before it ran."
_LONGEST_LESSON = 400


class _Asked(NamedTuple):
    """A call as the model made it. Providers reuse call ids, so `step_id` also names the reply."""

    call: Call
    step_id: str
    note: Note | None


class Recorder:
    """Writes one run's steps and turns. No method raises; with no episode, none writes anything.

    A call is written twice: when it has run, with the arguments that it ran with and no result,
    and when the model is told of it, with what the model is told. Everything has an id, so a hook
    that is repeated, in this process or another, adds nothing. A lesson is only counted again.
    """

    def __init__(self, nonce: str) -> None:
        self.episode: Episode | None = None
        self.heard: str | None = None
        """The message id of the user's latest turn, if this run knows it."""
        self._nonce = nonce
        self._asked: dict[str, _Asked] = {}
        self._expected: set[str] = set()
        self._ran: set[str] = set()

    def note_calls(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            reply = entry.note.id if entry.note else entry.id or self._nonce
            for id, call in entry.calls.items():
                self._asked[id] = _Asked(call, transcript.digest(reply, id), entry.note)

    def expect(self, call_ids: Iterable[str]) -> None:
        """Say that these calls will be seen to run. One that is answered otherwise was blocked."""
        self._expected.update(self._asked[id].step_id for id in call_ids if id in self._asked)

    def expect_not(self, call_id: str) -> None:
        """Say that a call's result will come from outside the run."""
        if asked := self._asked.get(call_id):
            self._expected.discard(asked.step_id)

    def knows(self, call_id: str) -> bool:
        return call_id in self._asked

    def has_run(self, call_id: str) -> bool:
        return self.knows(call_id) and self._asked[call_id].step_id in self._ran

    def was_blocked(self, call_id: str) -> bool:
        """Whether a call that has been answered was to be seen running, and was not."""
        expected = self.knows(call_id) and self._asked[call_id].step_id in self._expected
        return expected and not self.has_run(call_id)

    def is_noted(self, call_id: str) -> bool:
        """Whether the call was asked for by a reply that an adapter saw."""
        return self.knows(call_id) and self._asked[call_id].note is not None

    async def ran(
        self,
        call_id: str,
        agent: str | None,
        call: Call | None = None,
        error: BaseException | None = None,
        *,
        failed: bool = False,
    ) -> None:
        """Record that a call ran, as `call` if that is given. An error gives only its type."""
        if asked := self._asked.get(call_id):
            self._ran.add(asked.step_id)
            text = type(error).__name__ if error else ""
            asked = asked._replace(call=call or asked.call)
            await self._observe(asked, agent, text, failed=failed or bool(error), pending=True)

    async def edited(self, call_id: str, agent: str | None, call: Call, reason: str = "") -> None:
        """Record that a person let `call` run. If the model asked for another, that one failed."""
        asked = self._asked.get(call_id)
        if asked and asked.call.action != call.action:
            asked = asked._replace(step_id=transcript.digest(asked.step_id, "proposed"))
            await self._observe(asked, agent, reason or _EDITED, failed=True, pending=False)
            await self._sent_back(asked, agent, reason)

    async def refused(
        self, answer: Entry, reason: str, agent: str | None, *, teaches: bool = True
    ) -> None:
        """Record an answer, and then the reason for which a guardrail sent it back.

        Args:
            teaches: The reason is in words that could guide the next answer.
        """
        id = transcript.digest(answer.note.id if answer.note else self._nonce, reason)
        await self.said([answer, Entry("guard", reason, id)], agent, check=False)
        if teaches:
            await self.correct(reason, _author(answer.note, agent))

    async def correct(self, words: str, agent: str | None) -> None:
        """Make a lesson of an objection now, as the work may never be redone or the episode end.

        A customer or a model may have written it, so it does not count as the application's word.
        """
        if self.episode and words.strip():
            with tolerant("feedback", self.episode.id), shielded():
                await self.episode.feedback(
                    words[:_LONGEST_LESSON], agent=label(agent), from_user=True
                )

    async def told(self, entries: Sequence[Entry], agent: str | None, *, sent: bool = True) -> None:
        """Record the results that follow the last reply, or the refusal of a structured answer.

        Args:
            sent: They go to a model. If not, no redactor has seen them, so their text is left out.
        """
        newest = entries[transcript.unanswered(entries) :]
        new_turn = any(entry.role == "user" for entry in newest)
        for result in newest:
            asked = self._asked.get(result.id or "") if result.role == "tool" else None
            if asked is None:
                continue
            if asked.note and result.id in asked.note.outputs:
                if result.failed and sent:
                    answer = Entry("assistant", asked.call.arguments, note=asked.note)
                    await self.refused(answer, result.text, agent, teaches=bool(result.reason))
                continue
            ran = asked.step_id in self._ran
            ours = asked.note and self.episode and asked.note.episode == self.episode.id
            if new_turn and not (ours or ran):
                continue  # It is how an earlier episode ended.
            failed = result.failed or self.was_blocked(result.id or "")
            if sent or failed or not ran:
                text = result.text if sent else ""
                await self._observe(asked, agent, text, failed=failed, pending=not sent)
            if sent and not ran:  # A tool's own refusal is a lesson only if something mends it.
                await self._sent_back(asked, agent, result.reason)

    async def said(
        self, turns: Sequence[Entry], agent: str | None, follows: Note | None = None, *, check: bool
    ) -> bool:
        """Record the turns that came after the reply whose note is `follows`.

        Args:
            check: Record nothing, and return `False`, if the episode has since heard other turns.
        """
        by_id = {}
        for number, turn in enumerate(turns, -len(turns)):
            place = follows.id if follows else self._nonce, number, turn.text
            key = turn.note.id if turn.note else turn.id or place
            by_id[transcript.digest(turn.role, key)] = turn
        # A turn with no id of its own may be another person's, in the same words.
        own = [id for id, turn in by_id.items() if turn.id]
        after = [follows.heard, *own] if check and follows and follows.heard else None
        for id, turn in by_id.items():
            if not (self.episode and turn.text.strip()):
                continue
            with tolerant("add_message", self.episode.id), shielded():
                if not await self.episode.add_message(
                    clip(turn.text),
                    role="user" if turn.role == "user" else "assistant",
                    agent=_GUARD if turn.role == "guard" else _author(turn.note, agent),
                    message_id=id,
                    after=after,
                ):
                    return False
            if turn.role == "user":
                self.heard, after = id, after and [*after, id]
        return True

    async def usage(self, input_tokens: int | None, output_tokens: int | None) -> None:
        if self.episode and (input_tokens or output_tokens):
            with tolerant("record_usage", self.episode.id), shielded():
                await self.episode.record_usage(
                    input_tokens=input_tokens or 0, output_tokens=output_tokens or 0
                )

    async def _sent_back(self, asked: _Asked, agent: str | None, reason: str) -> None:
        if reason.strip():
            words = f'A call to {asked.call.tool} was sent back: "{reason}"'
            await self.correct(words, _author(asked.note, agent))

    async def _observe(
        self, asked: _Asked, agent: str | None, text: str, *, failed: bool, pending: bool
    ) -> None:
        if self.episode:
            with tolerant("observe", self.episode.id), shielded():
                await self.episode.observe(
                    clip(asked.call.action),
                    clip(text),
                    agent=_author(asked.note, agent),
                    failed=failed,
                    step_id=asked.step_id,
                    pending=pending,
                )


def _author(note: Note | None, agent: str | None) -> str | None:
    return (note and note.agent) or label(agent)


def label(agent: str | None) -> str | None:
    return (agent or "").strip()[: limits.NAME_CHARACTERS] or None

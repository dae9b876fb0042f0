"""One run of an agent: the memory in each of its requests, and its end."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memcon_adapters._frameworks import notes, transcript
from memcon_adapters._frameworks.binder import Binder, Owner
from memcon_adapters._frameworks.conversation import Conversation
from memcon_adapters._frameworks.options import CONVERSATION_BUDGET, ResultT, resolved
from memcon_adapters._frameworks.recorder import label
from memcon_adapters._frameworks.tolerance import shielded, tolerant
from memcon_adapters._frameworks.transcript import Entry, Note
from memcon_adapters._text import clip
from memcon_async import Episode, Recall


class Request(NamedTuple):
    """The memory for one request, by the `place` of the entries that it goes with.

    Attributes:
        inside: To add at the end of a user's message or a tool's result.
        after: To send as a user's message after a reply. Only an agent that is handed another's
            reply, and nothing else, gets memory in this way.
        stale: The replies whose thinking blocks must be left out. Claude binds each to all that
            came before it, and would refuse the request once erased memory is gone from there.
        note: To mark the reply with.
    """

    inside: list[tuple[Any, str]]
    after: list[tuple[Any, str]]
    stale: list[Any]
    note: Note


class Run(Conversation[ResultT]):
    """An adapter calls `prepare` and `replied` round each model call, then `end` and `flush`."""

    def __init__(self, binder: Binder[Any, ResultT], owner: Owner, saved: str | None = None):
        super().__init__(binder, owner, saved)
        self._held: dict[str, Note] | None = None
        """The notes of the earlier runs that a provider holds."""
        self.out_of_view: Collection[str] = ()
        """The ids of the notes whose messages the framework will leave out of the request."""
        self._replied = False
        self._replier: str | None = None
        self._asking: tuple[object, list[Entry]] | None = None
        """The key of the request that awaits its reply, and the outline up to that reply."""

    def sub_run(self) -> "Run[ResultT]":
        """Return a run in the same episode, for an agent that one of this run's tools runs."""
        run = Run(self._binder, self._owner)
        run.record.episode, run._settled, run._in_tool = self.episode, True, self.id
        return run

    async def prepare(
        self,
        entries: Sequence[Entry],
        agent: str | None,
        *,
        tools: Collection[str] | None = None,
        continues: bool = False,
        heard: bool = False,
    ) -> Request:
        """Take in a request that is about to be sent, and return the memory to add to it.

        Args:
            tools: The names of the agent's tools, if all of them are known.
            continues: The model is to go on with the reply that ends the request.
            heard: The user has said nothing that is not recorded already.
        """
        await self.find(entries)
        entries = await self.restored(entries, agent)
        if self._held is None:
            self.past = await notes.restored(
                self._binder, self._owner, self.past, None, lambda _: []
            )
            self._held = transcript.notes(self.past)
        digests = transcript.prefixes(entries)
        if self._asking and self._asking[0] != self._key(digests[-1]):
            self.past = self._asking[1]  # The adapter did not see the reply.
            continues = True
        if self._asking is None and self._replied and entries:
            if label(agent) == self._replier:
                continues = True
            else:  # A handoff may have made one message of the history. It is no prefill.
                entries[-1] = replace(entries[-1], by_model=True)
        await self.open(entries, agent, heard=heard)
        whole = transcript.after(self.past, entries)
        # A request that is tried again gets the same bytes, and the policy is charged once.
        key = self._key(digests[-1])
        tried = self._binder.sent.get(key)
        note = await notes.fetch(self._binder, tried) if tried else None
        if note is None or note.lost or (note.episode, note.agent) != (self.id, label(agent)):
            note = await self._recall(
                entries, whole, agent, tools, digests[-1], continues=continues
            )
            self._binder.sent.keep(key, note.id)
        self._binder.failed.keep(key, None)
        reply = Entry("assistant", note=note)
        self._asking = key, transcript.outline([*whole, reply])
        return self._placed([*entries, reply], note)

    async def replied(
        self, reply: Entry, input_tokens: int | None, output_tokens: int | None
    ) -> None:
        """Take in the model's reply to the request that was prepared last."""
        if self._asking and reply.note:
            key, outline = self._asking
            self._binder.sent.keep(key, None)
            note = replace(outline[-1].note or reply.note, outputs=reply.note.outputs)
            reply = replace(reply, note=note)
            self.past, self._asking = [*outline[:-1], replace(reply, place=None)], None
        self._replied, self._replier = True, reply.note.agent if reply.note else None
        self.record.note_calls([reply])
        await self.record.usage(input_tokens, output_tokens)

    def give_up(self) -> None:
        """Say that a request which has no reply yet will get none, so it may be sent again."""
        if self._asking:
            self._binder.failed.keep(self._asking[0], self.id)

    async def end(
        self, entries: Sequence[Entry], answer: str, agent: str | None, result: ResultT
    ) -> None:
        """Record how a run ended normally, and finish the episode if a judge has a verdict."""
        await self.record.told(entries, agent, sent=False)
        note = transcript.last_note(entries) or transcript.last_note(self.past)
        await self.record.said([Entry("assistant", answer, note=note)], agent, check=False)
        judge, scope = self._binder.options.get("judge"), self._binder.options.get("scope")
        if (
            self.episode
            and judge
            and not (self._is_callers and (scope is not None or self._nested))
        ):
            with tolerant("judge", self.id):
                verdict = await resolved(judge(result))
                if verdict is not None:
                    success, score = verdict if isinstance(verdict, tuple) else (verdict, None)
                    await self.episode.finish(success=success, score=score)

    async def flush(self) -> None:
        """Write the steps, so that another process can go on with the episode at once."""
        self.give_up()
        if self.episode and not self._is_callers:
            with tolerant("flush", self.id), shielded():
                await self.episode.flush()

    async def _recall(
        self,
        entries: Sequence[Entry],
        whole: Sequence[Entry],
        agent: str | None,
        tools: Collection[str] | None,
        digest: str,
        *,
        continues: bool,
    ) -> Note:
        """Make the note for the next reply, and keep it in the store."""
        newest, recall = entries[-1] if entries else Entry("other"), Recall()
        prefill = newest.role == "assistant" and (continues or not (newest.note or newest.by_model))
        if prefill and newest.note:
            return newest.note  # The two replies may be joined into one.
        given = self._in_view(entries)
        room = self._binder.options.get("conversation_budget", CONVERSATION_BUDGET)
        room -= self._unseen_tokens + sum(earlier.tokens for earlier in given)
        if self.episode and newest.place is not None and not prefill:
            with tolerant("recall", self.id):
                recall = await self.episode.recall(
                    await self._own_request(self.episode, whole),
                    agent=label(agent),
                    tools=tools,
                    shown="\n".join(earlier.memory for earlier in given if earlier.memory),
                    token_budget=max(room, 0),  # Pinned rules need none.
                )
        id, sent = secrets.token_hex(16), [note.id for _, note in transcript.placed(entries)]
        note = Note(
            id,
            self.id,
            context=transcript.context(sent + [id] * bool(recall.text)),
            agent=label(agent),
            heard=self.record.heard,
            memory=recall.text,
            tokens=recall.tokens,
        )
        if self.episode:
            await notes.keep(self.episode, note, recall, self._anchors(digest))
        return note

    async def _own_request(self, episode: Episode, whole: Sequence[Entry]) -> str | None:
        """Return what this agent was asked, if that is one job within the episode's larger task."""
        asked: list[str] = []
        for entry in whole:
            if entry.note and entry.note.episode != episode.id:
                asked.clear()
            elif entry.role == "user":
                asked.append(entry.text)
        sub_agent = self._in_tool == episode.id or (self._is_callers and len(asked) == 1)
        if not (sub_agent and asked and transcript.stands_alone(asked[-1])):
            return None
        said = [t.text for t in await episode.turns() if t.role == "user" and self._in_tool]
        known = asked[-1] in said or await self._binder.is_task(episode, asked[-1])
        return None if known else clip(asked[-1])

    def _in_view(self, entries: Sequence[Entry]) -> list[Note]:
        """Return the notes whose memory the model still reads. What was trimmed may come again."""
        # The provider has the rest, unless a handoff has just taken the replies out.
        rewritten = self._replied and all(entry.role in ("user", "assistant") for entry in entries)
        only_new = not (transcript.notes(entries) or rewritten)
        held = transcript.notes(self.past) if only_new else self._held or {}
        sent = {note.id: note for _, note in transcript.placed(entries)}
        return [note for id, note in (held | sent).items() if id not in self.out_of_view]

    def _placed(self, entries: Sequence[Entry], note: Note) -> Request:
        stale = transcript.stale(entries)
        if self._thread:  # Of a reply that came back from a browser bare, nothing else is known.
            stale += [e for e in entries if e.role == "assistant" and not (e.note or e.by_model)]
        request = Request([], [], [e.place for e in stale if e.place is not None], note)
        for before, given in transcript.placed(entries):
            places = request.after if before.role == "assistant" else request.inside
            places.append((before.place, given.memory))
        return request

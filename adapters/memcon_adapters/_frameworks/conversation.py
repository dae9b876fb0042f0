"""Which episode one run's conversation is in, and which of its turns are new to it."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Generic

from memcon_adapters._frameworks import handoffs, notes, transcript
from memcon_adapters._frameworks.binder import Binder, Owner
from memcon_adapters._frameworks.options import ResultT
from memcon_adapters._frameworks.recorder import Recorder, label
from memcon_adapters._frameworks.tolerance import tolerant, warn
from memcon_adapters._frameworks.transcript import Entry, Note
from memcon_async import Episode

_in_tool: ContextVar["Conversation[Any] | None"] = ContextVar("memcon_in_tool", default=None)
"""The run whose agent called the tool that is running."""


class Conversation(Generic[ResultT]):
    """Only `find` and `open` raise, and only for want of a scope or for a bad option.

    Attributes:
        past: An outline of the conversation, for requests that hold only what is new.
        may_branch: The run can still leave the episode that its history names, for a new one.
        retrying: The adapter knows that the conversation's last request got no reply.
    """

    def __init__(self, binder: Binder[Any, ResultT], owner: Owner, saved: str | None = None):
        self.past: list[Entry] = []
        self.may_branch = True
        self.retrying = False
        self._nonce = secrets.token_hex(8)
        self.record = Recorder(self._nonce)
        self._binder = binder
        self._owner = self._named = owner
        self._saved = saved
        self._callers = binder.current()
        outer = _in_tool.get()
        self._in_tool = outer.id if outer else None
        self._nested = outer is not None and outer._binder is binder
        """A tool of the same adapter's runs it, so its end is not the episode's."""
        self._settled = False
        """Whether the episode has been found or opened, or the run has to do without."""
        self._thread: str | None = None
        """The name from which the ids of the conversation's episodes are made."""
        self._reusable = False
        """The application gave that name, and may give it to a later conversation too."""
        self._unseen_tokens = 0

    @property
    def episode(self) -> Episode | None:
        return self.record.episode

    @property
    def id(self) -> str | None:
        return self.episode.id if self.episode else None

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Let tools, and the agents that they run, find the episode."""
        if self.episode is None:
            yield
            return
        token = _in_tool.set(self)
        try:
            with self.episode.as_current():
                yield
        finally:
            with suppress(ValueError):  # The block was entered in another task's context.
                _in_tool.reset(token)

    def held_as(self, name: str | None, *, lasting: bool) -> None:
        """Take the id under which others know the conversation, or its last response.

        Args:
            lasting: The id stays the same from turn to turn, so it can name the episode.
        """
        if name and not self.past:
            self.past = self._binder.outlines.get(name) or []
        if name and lasting:
            self._thread = name

    def in_thread(self, name: object, entries: Sequence[Entry]) -> None:
        """Take the name of the application's thread, for a history that has no note.

        That is so if the first model call failed. A thread may be emptied and used again, so its
        opening is part of the name.
        """
        if name is not None and self._thread is None:
            opening = next((entry.text for entry in entries if entry.role == "user"), "")
            self._thread, self._reusable = transcript.digest(str(name), opening), True

    def leave_if_emptied(self, entries: Sequence[Entry]) -> None:
        """Forget an id that was saved beside a history, if that history has since been emptied."""
        ours = self._binder.options.get("scope") is not None and not self._is_callers
        if ours and not (self.past or self.retrying or transcript.last_reply(entries)):
            self.record.episode, self._saved, self._settled = None, None, False
            self._owner = self._named

    def keep_as(self, name: str | None) -> None:
        """Keep the outline, for a later run that `held_as` gives this id."""
        if name and self.past:
            self._binder.outlines.keep(name, self.past)

    async def find(self, entries: Sequence[Entry], *, sure: bool = True) -> None:
        """Join the current episode, else the conversation's if it is open. Nothing is stored.

        Args:
            sure: `entries` is the whole history, so a run that has no scope can be refused.
        """
        whole = transcript.after(self.past, entries)
        self.record.note_calls(whole)
        if self._settled:
            return
        note = transcript.last_note(whole)
        saved = self._saved or (note.episode if note else None)
        if self._owner.scope is None and self._binder.options.get("scope") is not None:
            saved = None  # The history's word for it is not enough where scopes are checked.
        if episode := await self._binder.find(self._owner, saved, paused=transcript.paused(whole)):
            self._join(episode)
        elif self._owner.scope is None and sure:
            raise self._binder.no_episode()

    async def rejoin(self, entries: Sequence[Entry]) -> None:
        """Go on with the episode that an earlier hook of this run found, open or not."""
        self.record.note_calls(entries)
        self._settled = True
        if self._saved:
            episode = self._callers
            if episode is None or episode.id != self._saved:
                episode = await self._binder.handle(self._saved)
            owner = self._owner.as_guest() if episode is self._callers else self._owner
            if episode and self._binder.fits(owner, episode):
                self._join(episode)
            elif episode:
                warn("adapter.scope_changed", episode_id=episode.id)

    async def restored(self, entries: Sequence[Entry], agent: str | None) -> list[Entry]:
        """Return the entries with their replies' notes, as the store now has them."""
        return await notes.restored(self._binder, self._owner, entries, label(agent), self._anchors)

    async def open(
        self, entries: Sequence[Entry], agent: str | None, *, heard: bool = False
    ) -> None:
        """Find or begin the episode, and give it the results and turns that are new."""
        await self.find(entries)
        earlier = [] if self._settled else await self._begin(entries)
        whole = transcript.after(self.past, entries)
        await self.record.told(whole, agent)
        if not (heard or await self._take_turns(entries, earlier, agent)):
            # Another copy of this history has gone on, and may be someone else's.
            self.record.episode = None
            await self._take_turns(entries, await self._begin(entries), agent)
        self.may_branch = False

    @property
    def _is_callers(self) -> bool:
        return self._callers is not None and self._callers.id == self.id

    def _join(self, episode: Episode) -> None:
        self.record.episode, self._settled = episode, True
        self._owner = Owner(episode.scope, episode.user, any_user=False)

    async def _take_turns(
        self, entries: Sequence[Entry], earlier: Sequence[Entry], agent: str | None
    ) -> bool:
        """Record the new turns. Return `False` if the episode has left this history behind."""
        if self.episode is None or self._in_tool == self.id:  # A tool's request is no user's turn.
            return True
        whole = transcript.after(self.past, entries)
        new = whole[transcript.unanswered(whole) :]
        turns = [*earlier, *(entry for entry in new if entry.role == "user")]
        spoke = len(turns) - len(earlier)
        last, reply = transcript.last_note(whole), transcript.last_reply(entries)
        ours = last is not None and last.episode == self.id
        if ours and reply and reply.note and (reply.calls or turns):
            self.record.heard = self.record.heard or reply.note.heard
        opening = earlier or not ours
        if turns and opening and await self._binder.is_task(self.episode, turns[0].text):
            turns[0], self.record.heard = replace(turns[0], text=""), "task"
        if spoke:
            turns[-spoke:] = await self._by_user(self.episode, turns[-spoke:], whole, label(agent))
        if spoke and ours and reply and reply.note and transcript.is_turn(reply):
            turns.insert(len(earlier), reply)  # A draft that was sent back has ended no run.
        # The branches of a named user's history are all theirs, so they can share an episode.
        unnamed = self._owner.user is None and self._binder.options.get("scope") is not None
        check = self.may_branch and unnamed and ours and bool(reply and reply.note)
        check = check and not (self._is_callers or self._tries_again(entries, self.id))
        return await self.record.said(turns, agent, last, check=check)

    async def _by_user(
        self, episode: Episode, new: list[Entry], whole: Sequence[Entry], agent: str | None
    ) -> list[Entry]:
        """Leave out what other agents handed over, and what the user said to several at once."""
        if not (new := [entry for entry in new if entry.text.strip()]):
            return []
        with tolerant("turns", episode.id):
            turns, reply = await episode.turns(), transcript.last_reply(whole)
            new = [e for e in new if not handoffs.is_handed_over(e.text, agent, whole, turns)]
            apart = reply is None or (reply.note and reply.note.agent == agent)
            if self._is_callers and apart and len(new) == 1 and agent:
                if handoffs.is_heard(new[0].text, agent, turns):
                    return []
                # Agents that are given it at the same moment agree on its id.
                answers = sum(turn.role == "assistant" for turn in turns)
                return [replace(new[0], id=transcript.digest(new[0].text, answers))]
        return new

    def _tries_again(self, entries: Sequence[Entry], episode: str | None) -> bool:
        """Whether these turns were sent for that episode before, and got no reply."""
        digests = transcript.prefixes(entries)[transcript.unanswered(entries) + 1 :]
        failed = {self._binder.failed.get(self._key(digest)) for digest in digests} - {None}
        return self.retrying or episode in failed

    def _goes_by_name(self, entries: Sequence[Entry]) -> bool:
        """Whether only the thread's name can tell the episode, since the history cannot."""
        reply = transcript.last_reply(entries)
        return not ((reply and reply.note) or (self._reusable and transcript.is_opening(entries)))

    async def _begin(self, entries: Sequence[Entry]) -> list[Entry]:
        """Open the conversation's next episode, and return the earlier turns that it needs."""
        self._settled = True
        whole = transcript.after(self.past, entries)
        binder, id = self._binder, None
        note = transcript.last_note(whole)
        if self._thread:
            last = note.episode if note else None
            with tolerant("lookup"):
                last, id = await binder.latest(self._owner, self._thread, last)
            # The store finds the replies of a named conversation, so any other may be erased.
            whole = transcript.since_bare_reply(whole)
            if not (self._goes_by_name(entries) or self._tries_again(entries, last)):
                last = None
            if last and (episode := await binder.find(self._owner, last, paused=False)):
                self._join(episode)
                if note is None:  # Its memory is out of sight, but still counts.
                    self._unseen_tokens = await binder.recalled_tokens(episode)
                return []
            info = await binder.lookup(last) if last and not transcript.unanswered(whole) else None
            if info and all(entry.text != info.task for entry in whole):  # Only the store knows.
                asked = Entry("user", info.task), Entry("assistant", note=Note(info.id, info.id))
                whole = [*asked, *whole]
        episode, earlier = await binder.begin(self._owner, whole, id)
        if episode:
            self._join(episode)
        return earlier

    def _anchors(self, digest: str) -> list[str]:
        names = [self._thread and (*self._named[:2], self._thread), self.id]
        return [transcript.digest(name, digest) for name in names if name]

    def _key(self, digest: str) -> object:
        return self._thread or self.id or self._nonce, digest

"""Which episode a conversation belongs to.

A run joins the episode of the block round it, or else goes on with its conversation's open one, or
else opens one if it has a scope. There is no shared scope to fall back on.

- An episode of another scope, user or `MemCon` is never joined.
- Where no user is named, two copies of one history may be two people. So the first to go on keeps
  the episode, and the other opens its own.
- An approval that comes after expiry goes to the episode that waited for it. After `finish`, it
  goes to the next one.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Generic, NamedTuple

import anyio

from memcon_adapters._frameworks import transcript
from memcon_adapters._frameworks.options import (
    Options,
    ResultT,
    RunT,
    check,
    name_for,
    resolved,
)
from memcon_adapters._frameworks.tolerance import tolerant
from memcon_adapters._frameworks.transcript import Entry
from memcon_adapters._recent import Handles, Recent
from memcon_adapters._text import clip
from memcon_async import (
    Episode,
    EpisodeClosedError,
    EpisodeInfo,
    KeptRecall,
    MemCon,
    NotFoundError,
    UsageError,
    current_episode,
)

_NO_TASK = "(a request with no text)"
_STORE_WAIT_S = 2.0
_MOST_OUTLINES = 1024


class Owner(NamedTuple):
    """A run's scope and user. `any_user` means that the adapter does not say whom it is for."""

    scope: str | None = None
    user: str | None = None
    any_user: bool = True

    def as_guest(self) -> "Owner":
        """In the caller's own episode, a run that names nobody is for that episode's user."""
        return self._replace(any_user=self.user is None)

    def may_see(self, scope: str, user: str | None) -> bool:
        return (self.any_user or user in (None, self.user)) and self.scope in (None, scope)


class Binder(Generic[RunT, ResultT]):
    """Finds and opens episodes for one adapter, whose concurrent runs share it.

    Attributes:
        sent: The id of the note of each recent request that has had no reply.
        failed: The episode of each recent request whose run ended with no reply to it.
        outlines: Recent conversations that a provider holds, by its id for them.
    """

    def __init__(self, memcon: MemCon, options: Options[RunT, ResultT]) -> None:
        if not isinstance(memcon, MemCon):
            raise UsageError("pass the `memcon` of `async with MemCon.open(store) as memcon`")
        check(options)
        self.options = options
        self.sent: Recent[str | None] = Recent()
        self.failed: Recent[str | None] = Recent()
        self.outlines: Recent[list[Entry]] = Recent(_MOST_OUTLINES)
        self._memcon = memcon
        self._handles = Handles(memcon)
        self._tasks: Recent[str] = Recent()
        self._latest: Recent[str] = Recent()
        self._beginning: set[str] = set()

    async def owner(self, run: RunT) -> Owner:
        scope = await name_for(self.options, "scope", run)
        user = await name_for(self.options, "user", run)
        return Owner(scope, user, any_user=self.options.get("user") is None)

    def current(self) -> Episode | None:
        episode = current_episode()
        return episode if episode and self._memcon.owns(episode) else None

    def fits(self, owner: Owner, episode: Episode | EpisodeInfo) -> bool:
        mine = owner.any_user or episode.user == (owner.user or self._memcon.user)
        return mine and owner.scope in (None, episode.scope)

    async def find(self, owner: Owner, saved: str | None, *, paused: bool) -> Episode | None:
        """Return the current episode, else the `saved` one, if it is open and is the owner's.

        Args:
            paused: A call waits for its result, so an episode that has expired is reopened.
        """
        current = self.current()
        fits = current is not None and self.fits(owner.as_guest(), current)
        if (
            current
            and fits
            and (owner.scope is None or await self._if_open(current.id, reopen=True))
        ):
            return self._handles.keep(current)
        episode = await self._if_open(saved, reopen=paused) if saved else None
        return episode if episode and self.fits(owner, episode) else None

    async def handle(self, id: str) -> Episode | None:
        """Return an episode that was found open earlier in the run, perhaps by another process."""
        with tolerant("attach", id), anyio.fail_after(_STORE_WAIT_S):
            return await self._handles.get(id)
        return None

    async def latest(self, owner: Owner, thread: str, after: str | None) -> tuple[str | None, str]:
        """Return the id of the last episode of a named conversation, and one for its next.

        The ids are made from the name, so every process finds them with no other record.
        """
        stem = f"chat-{transcript.digest(owner.scope, owner.user, thread)}-"
        after = self._latest.get(stem) or after
        suffix = (after or "").removeprefix(stem)
        last = after if suffix.isdecimal() and suffix != after else None
        for number in itertools.count(int(suffix) + 1 if last else 0):
            try:
                with anyio.fail_after(_STORE_WAIT_S):
                    last = (await self._memcon.lookup(f"{stem}{number}")).id
                self._latest.keep(stem, last)
            except NotFoundError:
                break
        return last, f"{stem}{number}"

    async def begin(
        self, owner: Owner, entries: Sequence[Entry], id: str | None
    ) -> tuple[Episode | None, list[Entry]]:
        """Open an episode for the newest turns. Return it, and the earlier turns that it needs.

        Raises:
            UsageError: There is no scope, or an option is bad.
        """
        if owner.scope is None:
            raise self.no_episode()
        owner, earlier = await self._earlier(owner, entries)
        turns = [*earlier, *entries[transcript.unanswered(entries) :]]
        asked = [turn.text for turn in turns if turn.role == "user" and turn.text.strip()]
        # "Yes, please" is no task. The request that it confirms is.
        task = next(filter(transcript.stands_alone, reversed(asked)), None)
        task = clip(task or max(asked, key=len, default=_NO_TASK))

        async def begin(id: str | None) -> Episode:
            return await self._memcon.begin(
                task,
                scope=owner.scope or "",
                user=owner.user,
                id=id,
                goal_type=self.options.get("goal_type"),
                max_steps=self.options.get("max_steps", 30),
            )

        episode = None
        # A named episode needs the store, and another run may have taken the name.
        if id and id not in self._beginning and not self._handles.known(id):
            self._beginning.add(id)
            try:
                with suppress(Exception), anyio.fail_after(_STORE_WAIT_S):
                    episode = await begin(id)
            finally:
                self._beginning.remove(id)
        with tolerant("begin", unless=UsageError):
            episode = self._handles.keep(episode or await begin(None))
            self._tasks.keep(episode.id, transcript.digest(task.strip()))
        if episode and (on_begin := self.options.get("on_begin")):
            with tolerant("on_begin", episode.id):
                await resolved(on_begin(episode))
        return episode, earlier

    async def is_task(self, episode: Episode, text: str) -> bool:
        known = self._tasks.get(episode.id)
        if known is None and (info := await self.lookup(episode.id)):
            known = self._tasks.keep(episode.id, transcript.digest(info.task.strip()))
        return known == transcript.digest(clip(text).strip())

    async def takes_steps(self, id: str) -> bool:
        """Whether an episode is open, or would reopen. If the store cannot say, it is taken to."""
        info = await self.lookup(id)
        return info is None or info.status == "open" or info.expired

    async def recalled_tokens(self, episode: Episode) -> int:
        with tolerant("explain", episode.id), anyio.fail_after(_STORE_WAIT_S):
            return sum(decision.tokens for decision in await self._memcon.explain(episode.id))
        return 0

    async def kept(self, keys: Sequence[str]) -> list[KeptRecall]:
        with tolerant("kept_recalls"):
            return await self._memcon.kept_recalls(keys) if keys else []
        return []

    async def lookup(self, id: str) -> EpisodeInfo | None:
        with tolerant("lookup", id), suppress(NotFoundError), anyio.fail_after(_STORE_WAIT_S):
            info = await self._memcon.lookup(id)
            return None if info.status == "erased" else info
        return None

    def no_episode(self) -> UsageError:
        aside = ""
        if current_episode():
            whose = "another user" if self.current() else "another MemCon"
            aside = f" (the current episode belongs to {whose})"
        return UsageError(
            f"this run has neither an episode nor a scope{aside}: run it inside "
            "`async with memcon.episode(task, scope=...)`, or give the adapter `scope=`"
        )

    async def _earlier(self, owner: Owner, entries: Sequence[Entry]) -> tuple[Owner, list[Entry]]:
        """Return whose conversation it is, and its last turns, back to any that are not theirs.

        What was said in an episode that has since been erased must not be stored again.
        """
        turns: list[Entry] = []
        checked: set[str | None] = {None}
        for turn, note in transcript.earlier_turns(entries):
            if note and note.episode not in checked:
                info = await self.lookup(note.episode or "")
                if info is None or info.scope != owner.scope:
                    break
                if owner.any_user:
                    owner = Owner(owner.scope, info.user, any_user=False)
                if not (info.user is None or self.fits(owner, info)):
                    break
                checked.add(note.episode)
            turns.append(turn)
        return owner, turns[::-1]

    async def _if_open(self, id: str, *, reopen: bool) -> Episode | None:
        with tolerant("attach", id), anyio.fail_after(_STORE_WAIT_S):
            with suppress(UsageError, EpisodeClosedError):
                if reopen or (await self._memcon.lookup(id)).status == "open":
                    return self._handles.keep(await self._memcon.attach(id))
            return None
        return self._handles.known(id)  # The store is away, and the conversation goes on.

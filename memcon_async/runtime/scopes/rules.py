"""Each scope's pinned rules.

They are held apart from the scope's other state, which can be slow to load. So a recall has them
even if it is held out, or has nothing else by its deadline.
"""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress

import anyio

from memcon_async.errors import StoreError, UsageError
from memcon_async.memory import RuleItem, estimate_tokens, render
from memcon_async.records import Insight, Memory
from memcon_async.records.stored import Entry
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.settings import Settings
from memcon_async.storage import steering

_MOST_SCOPES = 16_384


class Rules:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._held: OrderedDict[str, list[Memory]] = OrderedDict()
        self._changes = 0
        """Rules that were read before this last rose may be out of date."""

    async def of(self, scope: str, user: str | None, timeout_s: float) -> list[Insight] | None:
        """Return the rules for a user, or `None` if they cannot be had in time."""
        if scope not in self._held and not self._store.away:
            with anyio.move_on_after(timeout_s), suppress(StoreError):
                await self._load(scope)
        if scope not in self._held:
            return None
        self._held.move_to_end(scope)
        return _for(user, self._held[scope])

    async def follow(self, entries: Sequence[Entry]) -> None:
        changed: set[str] = set()
        for entry in entries:
            if entry.kind == "erase":
                changed.update([entry.scope, *filter(entry.erases, self._held)])
            elif entry.kind in ("prune", "rebuild") or entry.is_pinned:
                changed.add(entry.scope)
        self._changes += bool(changed)
        for scope in changed & self._held.keys():
            try:  # Now, so that they are here if the store goes away.
                await self._load(scope)
            except StoreError:
                self._held.pop(scope, None)

    def check(self, rules: Sequence[Memory]) -> None:
        """Refuse rules that would not all fit in a recall, whoever it is for."""
        budget, count = self._settings.token_budget, self._settings.count_tokens or estimate_tokens
        for user in {rule.user for rule in rules}:
            items = list(map(RuleItem, _for(user, rules)))
            try:
                tokens = render(items, action="", budget=2**62, count_tokens=count).tokens
            except Exception as error:
                raise UsageError(f"count_tokens raised {type(error).__name__} on a rule") from error
            if tokens > budget:
                raise UsageError(
                    f"the scope's pinned rules would take {tokens:,} tokens, and token_budget is "
                    f"{budget:,}: shorten this one, retire another, or raise the budget"
                )

    async def _load(self, scope: str) -> None:
        changes = None
        while changes != self._changes:
            changes = self._changes
            rules = await self._store.read(steering.rules, scope)
        self._held[scope] = rules
        if len(self._held) > _MOST_SCOPES:
            self._held.popitem(last=False)


def _for(user: str | None, rules: Sequence[Memory]) -> list[Insight]:
    return [Insight(it.id, it.text, pinned=True) for it in rules if it.user in (None, user)]

"""Keeping each reply's note in the store, and giving it back to the reply in a later request.

A history may have been through a browser, which drops a reply's mark or moves it to another reply.
So a note is kept under its id, and also under its anchors: digests of the conversation's name and
of all that came before the reply. Notes are read afresh for each request, so what has been erased
is never sent again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from memcon_adapters._frameworks import transcript
from memcon_adapters._frameworks.binder import Binder, Owner
from memcon_adapters._frameworks.tolerance import shielded, tolerant
from memcon_adapters._frameworks.transcript import Entry, Note
from memcon_async import Episode, KeptRecall, Recall

Anchors = Callable[[str], list[str]]
"""Gives the anchors of the reply that follows the entries with this digest."""


async def keep(episode: Episode, note: Note, recall: Recall, anchors: Sequence[str]) -> None:
    data = {"heard": note.heard, "context": note.context, "spoke": note.memory and "yes"}
    with tolerant("keep_recall", episode.id), shielded():
        await episode.keep_recall(
            recall,
            [note.id, *anchors],
            agent=note.agent,
            data={name: id for name, id in data.items() if id},
        )


async def fetch(binder: Binder[Any, Any], id: str) -> Note | None:
    return next(map(_note, await binder.kept([id])), None)


async def restored(
    binder: Binder[Any, Any],
    owner: Owner,
    entries: Sequence[Entry],
    agent: str | None,
    anchors: Anchors,
) -> list[Entry]:
    """Return the entries with the whole note of each reply that has one which the owner may see."""
    digests = transcript.prefixes(entries)
    places = {n: anchors(digests[n]) for n, e in enumerate(entries) if e.role == "assistant"}
    here = {anchor for some in places.values() for anchor in some}
    rows = await binder.kept([*transcript.notes(entries), *here])
    # Agents that work side by side may have been sent the same request.
    rows.sort(key=lambda row: row.agent == agent)
    by_key = {key: row for row in rows if owner.may_see(row.scope, row.user) for key in row.keys}
    found, stored = list(entries), dict[str | None, bool]()
    for number, mine in places.items():
        mark = entries[number].note
        own = by_key.get(mark.id) if mark else None
        moved = own and not here.isdisjoint(own.keys) and set(mine).isdisjoint(own.keys)
        there = next((by_key[anchor] for anchor in mine if anchor in by_key), None)
        if row := (there or own) if moved or mark is None else own:
            mark = replace(_note(row), outputs=mark.outputs if mark else ())
        elif mark and mark.scope:  # Release 0.2 left the whole note in the history.
            if mark.episode not in stored:
                stored[mark.episode] = await binder.lookup(mark.episode or "") is not None
            if not (stored[mark.episode] and owner.may_see(mark.scope, mark.user)):
                mark = Note(mark.id, mark.episode, mark.outputs, context="unknown", lost=True)
        elif mark:
            mark = replace(mark, lost=True)
        found[number] = replace(entries[number], note=mark)
    return found


def _note(row: KeptRecall) -> Note:
    return Note(
        row.keys[0],
        row.episode_id,
        context=row.data.get("context"),
        agent=row.agent,
        heard=row.data.get("heard"),
        memory=row.text,
        tokens=row.tokens,
        lost="spoke" in row.data and not row.text,
    )

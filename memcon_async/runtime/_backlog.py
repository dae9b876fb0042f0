"""The part of an episode's log that is not yet known to be in the store."""

import secrets

from memcon_async.runtime._episode_log import Item
from memcon_async.storage import dumps, episodes


class Backlog:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.tokens: set[str] = set()
        """Of every chunk that the log holds, ours or another process's."""
        self._chunks: list[episodes.Chunk] = []

    def __bool__(self) -> bool:
        return bool(self.items or self._chunks)

    def seal(self) -> list[episodes.Chunk]:
        """Return all of it as chunks, which may be written any number of times."""
        if self.items:
            self._chunks.append(episodes.Chunk(secrets.token_hex(8), dumps(self.items)))
            self.tokens.add(self._chunks[-1].token)
            self.items = []
        return list(self._chunks)

    def written(self, chunks: list[episodes.Chunk]) -> None:
        self._chunks = [chunk for chunk in self._chunks if chunk not in chunks]

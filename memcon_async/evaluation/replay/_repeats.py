"""Mistakes that were made before, and whether a recall warned of them.

A mistake is a refused call. Two are the same if their tools and their refusals' words are.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from ._runs import Mistake, Run, words_of


class PastMistakes:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._made = {mistake for run in runs for mistake in run.mistakes}
        self._uses = Counter(word for mistake in self._made for word in mistake.words)

    def repeated_in(self, run: Run) -> dict[Mistake, int]:
        return {mistake: step for mistake, step in run.mistakes.items() if mistake in self._made}

    def warned_of(self, mistake: Mistake, warnings: Iterable[str]) -> bool:
        """Whether one warning names its tool, and half of the words that best set it apart."""
        fewest = min((self._uses[word] for word in mistake.words), default=0)
        telling = {word for word in mistake.words if self._uses[word] == fewest}
        return any(
            words_of(mistake.tool) <= said and 2 * len(telling & said) >= len(telling)
            for said in map(words_of, warnings)
        )

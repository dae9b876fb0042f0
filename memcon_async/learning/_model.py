"""How likely each story is in each context, from the outcomes seen there.

An outcome is evidence only as far as its reward and its action were both unusual for its contexts.
That takes out the task's difficulty. It also means that a fall in every reward, such as a worse
model causes, counts for no story. Each context weighs the stories by Bayes' rule, and a narrow one
overrules the broader ones as far as its family has foreseen rewards better than they have.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from memcon_async.learning._contexts import Context, Kind
from memcon_async.learning._stories import Floats, Stories

# The odds, for each outcome that it has seen, that a context knows better than the broader ones.
# Plans exist for tasks that have been won, so having one only tells of a task's difficulty.
_SAY: dict[Kind, float] = {
    "role": 0.0,
    "scope": 0.2,
    "role here": 0.1,
    "phase": 0.01,
    "plan": 0.0,
    "goal": 0.04,
    "feature": 0.04,
}
_MOST_LEAD = 6.0  # In log odds, so that a family that once foresaw badly can come back.
_WORST_FIT = -40.0  # Likewise for a story.
_WINDOW = 300  # The outcomes over which "usual" is averaged.
_LIKE_ITS_SCOPE = 12  # A new context is taken for as hard as its scope, as if by so many outcomes.
_FIRST_VARIANCE, _LEAST_VARIANCE = 0.5, 0.01
_MOST_DEVIATIONS = 4.0  # Where all goes well, one failure must not settle anything.
# Page's CUSUM test for rewards that have fallen, in standard deviations. After an alarm, no story
# is further behind than `_KEPT_FIT`, and the context counts as `_KEPT_COUNT` outcomes old.
_SLACK, _ALARM, _KEPT_FIT, _KEPT_COUNT = 0.1, 25.0, -1.0, 10


class Row(NamedTuple):
    """One state of an episode, and each action's share of the decisions in it."""

    contexts: Sequence[Context]
    stuck: bool
    shares: Floats


@dataclass(slots=True)
class Record:
    """What is known of a context.

    Attributes:
        fit: The log likelihood of each story, less the highest.
        usual: What the context adds to the usual reward, and then to each action's usual share.
        count: Its outcomes, less what has faded. `recalled` counts all those with memory.
        last: The number of the latest.
        variance: Of the rewards, about the usual one.
        fall: How far the rewards have lately been below their `mean`.
    """

    fit: Floats
    usual: Floats
    count: float = 0.0
    recalled: int = 0
    last: int = 0
    variance: float = _FIRST_VARIANCE
    mean: float = 0.0
    fall: float = 0.0

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.variance, _LEAST_VARIANCE))

    def watch(self, reward: float, deviation: float) -> None:
        """Test the stories afresh after a lasting fall, as another action may now be the best."""
        self.mean += (reward - self.mean) / min(self.count, _WINDOW)
        self.fall = max(0.0, self.fall + _standard(self.mean - reward, deviation) - _SLACK)
        if self.fall > _ALARM:
            self.fit = np.maximum(self.fit, _KEPT_FIT)
            self.fall, self.count = 0.0, min(self.count, _KEPT_COUNT)


class _News(NamedTuple):
    """What one row tells one context. `surprise` is against the `usual`, and `step` mends that."""

    surprise: Floats
    step: Floats
    spread: float
    own: Floats
    broader: Floats


class Model:
    """Keeps a record of at most `size` contexts."""

    def __init__(self, stories: Stories, size: int, half_life: float, learned: Any = None) -> None:
        self._stories, self._size, self._fade = stories, size, 0.5 ** (1 / half_life)
        episodes, records, leads = learned or (0, (), ())
        self._episodes: int = episodes
        self.records = {
            key: Record(_unpack(fit), _unpack(usual), *rest) for key, fit, usual, *rest in records
        }
        """In the order of their latest outcomes."""
        self._leads: dict[str, float] = dict(leads)

    def dump(self) -> Any:
        records = [
            [key, _pack(it.fit), _pack(it.usual), *(getattr(it, name) for name in it.__slots__[2:])]
            for key, it in self.records.items()
        ]
        return [self._episodes, records, [list(pair) for pair in self._leads.items()]]

    def record(self, context: Context) -> Record:
        stories, actions = self._stories.effects.shape
        return self.records.get(context.key) or Record(np.zeros(stories), np.zeros(1 + actions))

    def scope(self, contexts: Sequence[Context]) -> Record:
        return self.record(contexts[1])

    def usual(self, contexts: Sequence[Context]) -> Floats:
        """Return the usual reward in these contexts, followed by each action's usual share."""
        return np.asarray(sum(self.record(context).usual for context in contexts))

    def chances(self, contexts: Sequence[Context], stuck: bool, actions: Sequence[int]) -> Floats:
        """Return the chance of each story, leaving out those about any but these actions."""
        untestable = np.delete(self._stories.singles_out, actions, axis=1).any(axis=1)
        chances = self._views(contexts, stuck)[1][-1] * ~untestable
        return np.asarray(chances / chances.sum())

    def learn(self, rows: Sequence[Row], reward: float) -> None:
        """Learn from one episode, which counts once in each context that any of its rows has."""
        self._episodes += 1
        deviation = self.scope(rows[0].contexts).deviation
        recalled = any(row.shares @ self._stories.recalls for row in rows)
        news: defaultdict[Context, list[_News]] = defaultdict(list)
        for row in rows:
            for context, told in zip(row.contexts, self._news(row, reward), strict=True):
                news[context].append(told)
        for context, all_told in news.items():
            record = self.record(context)
            self.records.pop(context.key, None)
            self.records[context.key] = record
            self._update(context, record, _mean(all_told), deviation)
            record.recalled += recalled
            record.watch(reward, deviation)
        while len(self.records) > self._size:
            # Of the half that has waited longest, the rarest goes. So one-off ids displace nothing.
            idle = islice(self.records, self._size // 2)
            del self.records[min(idle, key=lambda key: self.records[key].count)]
        while len(self._leads) > self._size:
            del self._leads[next(iter(self._leads))]

    def _views(self, contexts: Sequence[Context], stuck: bool) -> tuple[Floats, list[Floats]]:
        """Return the chances by each context's own outcomes, and by those and the broader ones'."""
        records = [self.record(context) for context in contexts]
        own = np.exp([record.fit for record in records])
        broad, narrow = self._stories.broad[stuck], self._stories.narrow[stuck]
        own *= [narrow if context.kind in ("goal", "feature") else broad for context in contexts]
        own /= own.sum(axis=1, keepdims=True)
        views = [own[0]]
        for context, record, mine in zip(contexts[1:], records[1:], own[1:], strict=True):
            odds = _SAY[context.kind] * record.count * math.exp(self._leads.get(context.family, 0))
            views.append((views[-1] + odds * mine) / (1 + odds))
        return own, views

    def _news(self, row: Row, reward: float) -> list[_News]:
        """Share a row's surprise among its contexts: the less one has seen, the more is its own."""
        surprise = np.array([reward, *row.shares]) - self.usual(row.contexts)
        head_starts = {"scope": 0.01}
        doubts = [
            (it.kind != "role")  # It spans scopes, whose difficulties have nothing in common.
            / min(self.record(it).count + head_starts.get(it.kind, _LIKE_ITS_SCOPE), _WINDOW)
            for it in row.contexts
        ]
        spread = 1 + sum(doubts)
        own, views = self._views(row.contexts, row.stuck)
        return [
            _News(surprise, surprise * doubt / spread, spread, mine, broader)
            for doubt, mine, broader in zip(doubts, own, [own[0], *views[:-1]], strict=True)
        ]

    def _update(self, context: Context, record: Record, news: _News, deviation: float) -> None:
        errors = _standard(news.surprise[0], deviation) - self._stories.effects @ news.surprise[1:]
        fit = -(errors**2) / (2 * news.spread)
        likelihood = np.exp(np.maximum(fit - fit.max(), _WORST_FIT))
        lead = math.log((news.own @ likelihood) / (news.broader @ likelihood))
        lead += self._leads.pop(context.family, 0.0)
        self._leads[context.family] = max(-_MOST_LEAD, min(_MOST_LEAD, lead))

        fade = self._fade ** (self._episodes - record.last)
        record.last, record.count = self._episodes, record.count * fade + 1
        fit += record.fit * fade
        record.fit = _rounded(np.maximum(fit - fit.max(), _WORST_FIT))
        record.usual = _rounded(record.usual + news.step)
        square = float(news.surprise[0]) ** 2 / news.spread
        record.variance += (square - record.variance) / min(record.count + 0.5, _WINDOW)


def _standard(gap: float, deviation: float) -> float:
    return max(-_MOST_DEVIATIONS, min(_MOST_DEVIATIONS, gap / deviation))


def _mean(news: Sequence[_News]) -> _News:
    return _News._make(sum(parts) / len(news) for parts in zip(*news, strict=True))


def _rounded(array: Floats) -> Floats:
    """Keep no more digits than a snapshot does, so that a restart changes nothing."""
    return array.astype(np.float32).astype(float)


def _pack(array: Floats) -> str:
    return base64.b64encode(array.astype("<f4").tobytes()).decode()


def _unpack(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f4").astype(float)

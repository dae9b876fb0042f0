"""The one place where the runtime's parts are wired. Each is given only parts made before it."""

from functools import partial

from memcon_async.backends import Backend, Fanout, Link
from memcon_async.errors import UsageError
from memcon_async.runtime._admin import Remover
from memcon_async.runtime._erasure import Eraser
from memcon_async.runtime._host import Opened
from memcon_async.runtime._housekeeping import Housekeeper
from memcon_async.runtime._policy_feed import PolicyFeed
from memcon_async.runtime._transfer import Transfer
from memcon_async.runtime.controller import Controller
from memcon_async.runtime.episodes.actor import EpisodeActor
from memcon_async.runtime.episodes.outcomes import Outcomes
from memcon_async.runtime.episodes.registry import Episodes
from memcon_async.runtime.journal.followers import Follower
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.insights import Insights
from memcon_async.runtime.scopes.judge import Judge
from memcon_async.runtime.scopes.reflector import Reflector
from memcon_async.runtime.scopes.retrieval import Retriever
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.runtime.scopes.states import Scopes
from memcon_async.runtime.scopes.summaries import Summaries
from memcon_async.runtime.scopes.upkeep import Upkeep


class Parts:
    """What `MemCon`'s calls are made of."""

    def __init__(self, opened: Opened) -> None:
        if not isinstance(opened, Opened):
            raise UsageError("use `async with MemCon.open(store) as memcon`")
        settings, supervisor, database, events = opened
        self._settings, self._supervisor, self._events = settings, supervisor, events
        self.user = settings.user
        self._store = store = Store(supervisor, database, events, settings.timeout_s)

        warn = partial(events.warn, "backend.failed")
        links = [
            Link(b, settings.timeout_s, warn) for b in settings.backends if isinstance(b, Backend)
        ]
        fanout = Fanout(links, builtin=len(links) < len(settings.backends), spawn=supervisor.spawn)
        self._followers = followers = [
            Follower(link, store, events, settings.store_id) for link in links
        ]
        self._controller = controller = Controller(
            supervisor, settings, fanout.capabilities, events
        )

        self._summaries = summaries = Summaries(store)
        self._scopes = scopes = Scopes(supervisor, store, summaries)
        self._rules = rules = Rules(settings, store)
        self._insights = insights = Insights(settings, store, scopes, rules, events)
        self._retriever = retriever = Retriever(settings, fanout, summaries, rules, store, events)
        self._reflector = reflector = None
        if complete := settings.reflector:
            self._reflector = reflector = Reflector(
                complete, settings, supervisor, store, scopes, summaries, insights, events
            )
        upkeep = Upkeep(supervisor, settings, store, scopes, fanout, insights, reflector, events)

        outcomes = Outcomes(supervisor, settings.policy.name, store, controller, upkeep, events)
        parts = controller, scopes, retriever, upkeep, outcomes, insights
        new_actor = partial(EpisodeActor, supervisor, settings, store, *parts, events)
        episodes = Episodes(supervisor, store, retriever, upkeep, settings.timeout_s, new_actor)
        self._upkeep, self._episodes = upkeep, episodes
        self._judge = judge = None
        if settings.judge and not settings.read_only:
            self._judge = judge = Judge(settings.judge, episodes.rate, supervisor, store, events)

        eraser = Eraser(store, followers)
        policy = PolicyFeed(supervisor, settings, store, controller)
        self._housekeeper = Housekeeper(
            *(supervisor, settings, store, policy, scopes, rules, upkeep, episodes),
            *(judge, followers, eraser, events),
        )
        self._transfer = Transfer(
            supervisor, settings.mask, store, episodes, rules, self._housekeeper, events
        )
        self._remover = Remover(store, scopes, rules, eraser, self._housekeeper, events)

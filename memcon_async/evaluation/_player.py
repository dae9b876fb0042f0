"""A re-implementation of ALFWorld's text engine: its action rules, wording and goals.

It follows the PDDL domain of the game files, quirks included. Receptacles that share a spot are
reached together, so `go to` between them does nothing. An object listed in two receptacles stays
in the second when taken from the first. Arrivals lack the engine's "You arrive at loc 5."
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

NOTHING = "Nothing happens."

_TREATMENTS = {
    "sink": ("clean", "cleanable"),
    "sinkbasin": ("clean", "cleanable"),
    "microwave": ("heat", "heatable"),
    "fridge": ("cool", "coolable"),
}
_KNIVES = ("knife", "butterknife")


@dataclass(frozen=True)
class Goal:
    """`count` things of a `kind`, each given a `treatment` if there is one, in one `receptacle`.

    With a `lamp` in place of a receptacle: one such thing in hand, beside that lamp switched on.
    """

    kind: str
    receptacle: str | None = None
    treatment: str | None = None
    count: int = 1
    lamp: str | None = None


@dataclass(frozen=True)
class Game:
    """A room and a task. Things go by the names that a player sees, such as `shelf 2`.

    Attributes:
        kinds: The kind of each object and receptacle, in the order that the engine lists them.
        spots: Where each receptacle stands.
        contents: What each receptacle holds at the start.
        traits: The things that are `openable`, `pickupable`, `cleanable` and so on.
        fits: The pairs of a receptacle's kind and an object's kind that it can hold.
        lying: The pairs of an object and its spot.
        put: The command that puts a thing down and its reply, which differ between releases.
    """

    name: str
    task: str
    goal_type: str
    goal: Goal
    kinds: Mapping[str, str]
    spots: Mapping[str, str]
    contents: Mapping[str, tuple[str, ...]]
    traits: Mapping[str, frozenset[str]]
    fits: frozenset[tuple[str, str]]
    lying: frozenset[tuple[str, str]] = field(default_factory=frozenset)
    start: str = ""
    put: tuple[str, str] = ("put {o} in/on {r}", "You put the {o} in/on the {r}.")

    @cached_property
    def _views(self) -> dict[str, tuple[list[str], list[str]]]:
        """For each spot, the receptacles at hand and the commands that lead away."""
        goes = sorted((f"go to {name}", spot) for name, spot in self.spots.items())
        return {
            here: (
                [name for name, spot in self.spots.items() if spot == here],
                [command for command, spot in goes if spot != here],
            )
            for here in {self.start, *self.spots.values()}
        }


class Player:
    """One play of a game.

    Attributes:
        observation: The reply to the last command, or the first sight of the room.
        admissible: The commands that the engine would accept now, sorted.
        held: The object in hand.
        location: The receptacle last gone to.
    """

    def __init__(self, game: Game) -> None:
        self._game = game
        self._spot = game.start
        self._contents = dict(game.contents)
        self._lying = set(game.lying)
        self._marks = {
            "open": set(game.traits.get("opened", ())),
            "clean": set(game.traits.get("isclean", ())),
            "heat": set(game.traits.get("ishot", ())),
            "cool": set(game.traits.get("iscool", ())),
            "use": set(game.traits.get("istoggled", ())),
            "slice": set(game.traits.get("issliced", ())),
        }
        self.held: str | None = None
        self.location: str | None = None
        self.won = False
        self.observation = self._look()
        self._list_moves()

    def step(self, command: str) -> str:
        """Carry out a command and return the reply. One that is not admissible changes nothing."""
        game = self._game
        if command in self._moves:
            self.observation = self._apply(*self._moves[command])
        elif command in game._views[self._spot][1]:
            self.location = command.removeprefix("go to ")
            self._spot = game.spots[self.location]
            self.observation = self._describe(self.location)
        else:
            self.observation = NOTHING
            return NOTHING
        self.won = self.won or self._goal_met()
        self._list_moves()
        return self.observation

    def _has(self, thing: str, trait: str) -> bool:
        return thing in self._game.traits.get(trait, ())

    def _list_moves(self) -> None:
        game, held = self._game, self.held
        at_hand, goes = game._views[self._spot]
        portable = game.traits.get("pickupable", ())
        switches = game.traits.get("toggleable", ())
        moves = {"look": ("look", "", ""), "inventory": ("inventory", "", "")}
        for place in at_hand:
            moves[f"examine {place}"] = ("examine", "", place)
            reachable = True
            if self._has(place, "openable"):
                reachable = place in self._marks["open"]
                verb = "close" if reachable else "open"
                moves[f"{verb} {place}"] = (verb, "", place)
            for thing in self._contents.get(place, ()):
                if thing in switches:
                    moves[f"use {thing}"] = ("use", thing, place)
                if reachable and not held and thing in portable:
                    moves[f"take {thing} from {place}"] = ("take", thing, place)
            if held:
                if reachable and (game.kinds[place], game.kinds[held]) in game.fits:
                    moves[game.put[0].format(o=held, r=place)] = ("put", held, place)
                verb, trait = _TREATMENTS.get(game.kinds[place], ("", ""))
                if self._has(held, trait):
                    moves[f"{verb} {held} with {place}"] = (verb, held, place)
        if held:
            # The domain means to allow this for any object in view, but the engine does not.
            moves[f"examine {held}"] = ("examine", held, "")
            if game.kinds[held] in _KNIVES:
                for thing in game.traits.get("sliceable", ()):
                    if (thing, self._spot) in self._lying:
                        moves[f"slice {thing} with {held}"] = ("slice", thing, "")
        self._moves = moves
        self.admissible = sorted([*goes, *moves])

    def _apply(self, verb: str, thing: str, place: str) -> str:
        match verb:
            case "open":
                self._marks["open"].add(place)
                return f"You open the {place}. {self._describe(place)}"
            case "close":
                self._marks["open"].discard(place)
                return f"You close the {place}."
            case "take":
                self.held = thing
                self._contents[place] = tuple(o for o in self._contents[place] if o != thing)
                self._lying.discard((thing, self._spot))
                return f"You pick up the {thing} from the {place}."
            case "put":
                self.held = None
                inside = {thing, *self._contents.get(place, ())}
                self._contents[place] = tuple(o for o in self._game.kinds if o in inside)
                self._lying.add((thing, self._spot))
                return self._game.put[1].format(o=thing, r=place)
            case "clean" | "heat" | "cool":
                self._marks[verb].add(thing)
                if verb != "clean":
                    self._marks["cool" if verb == "heat" else "heat"].discard(thing)
                return f"You {verb} the {thing} using the {place}."
            case "use":
                self._marks["use"].add(thing)
                return f"You turn on the {thing}."
            case "slice":
                self._marks["slice"].add(thing)
                return f"You sliced the {thing} with the {self.held}."
            case "examine":
                return self._examine(thing) if thing else self._describe(place)
            case "inventory" if self.held:
                return f"You are carrying: a {self.held}."
            case "inventory":
                return "You are not carrying anything."
        return self._look()

    def _describe(self, place: str) -> str:
        if not self._has(place, "openable"):
            return f"On the {place}, you see {_some(self._contents.get(place, ()))}."
        if place in self._marks["open"]:
            return f"The {place} is open. In it, you see {_some(self._contents.get(place, ()))}."
        return f"The {place} is closed."

    def _examine(self, thing: str) -> str:
        if self._has(thing, "isreceptacleobject"):
            inside = _some(self._contents.get(thing, ()))
            return f"This is a normal {thing}. In it, you see {inside}."
        words = {"heat": "hot", "cool": "cool", "clean": "clean"}
        state = " and ".join(word for verb, word in words.items() if thing in self._marks[verb])
        if thing in self._marks["slice"]:
            state = f"{state} sliced".strip()
        if state:
            return f"This is a {'cold' if state == 'cool' else state} {thing}."
        return f"There's nothing special about {thing}."

    def _look(self) -> str:
        if at_hand := self._game._views[self._spot][0]:
            return f"You are facing the {_listed(at_hand)}. Next to it, you see nothing."
        room = _some(self._game.spots)
        return f"You are in the middle of a room. Looking quickly around you, you see {room}."

    def _goal_met(self) -> bool:
        goal, kinds = self._game.goal, self._game.kinds
        at_hand = self._game._views[self._spot][0]
        if goal.lamp:
            return (
                self.held is not None
                and kinds[self.held] == goal.kind
                and any(
                    kinds[thing] == goal.lamp and thing in self._marks["use"]
                    for place in at_hand
                    for thing in self._contents.get(place, ())
                )
            )
        # A thing can lie in a far receptacle while in hand, so a treatment can win from anywhere.
        places = self._game.spots if self.held and goal.treatment else at_hand
        for place in places:
            if kinds[place] == goal.receptacle:
                things = {o for o in self._contents.get(place, ()) if kinds[o] == goal.kind}
                if goal.treatment:
                    things &= self._marks[goal.treatment]
                if len(things) >= goal.count:
                    return True
        return False


def _some(things: Iterable[str]) -> str:
    return _listed([f"a {thing}" for thing in things])


def _listed(items: list[str]) -> str:
    if len(items) < 2:
        return items[0] if items else "nothing"
    return f"{', '.join(items[:-1])}, and {items[-1]}"

"""Whether any feedback is needed twice in the six-agent pipeline of examples/langgraph_newsroom.py.

Usage: python -m benchmarks.pipeline [--seeds 5] [--tasks 100] [--local] [--show]

The settings are the defaults but for `colleagues=True`. Twelve people ask for briefs in twelve
wordings. Eight rules come into force one after another. The reviewer enforces five by sending a
draft back, which nothing marks as feedback. The application enforces three with `feedback` on the
finished brief. Either speaks only when a draft breaks the rule. The writer is a script that follows
a rule if its prompt holds the words, so this measures delivery and not what a model makes of it.
"""

import argparse
import asyncio
import random
import re
from collections import Counter
from itertools import cycle
from statistics import fmean

from examples.langgraph_newsroom import HOUSE_STYLE, build_pipeline
from memcon_async import MemCon

BY_THE_REVIEWER = HOUSE_STYLE | {
    "No exclamation marks, please.": lambda text: text.replace("!", "."),
    "We spell the British way.": lambda text: re.sub(r"\b(cent)er|(harb)or", british, text),
    "Name the source at the end.": lambda text: with_ending(text, "Source: our archive."),
    "That is too vague: drop the hedging.": lambda text: text.replace("about ", ""),
}
BY_THE_APPLICATION = {
    "Give prices in euros.": lambda text: re.sub(r"\$(\d+)", r"\1 euros", text),
    "Our readers are guests, not visitors.": lambda text: text.replace("visitor", "guest"),
    "Bitte immer mit einem Gruß schließen.": lambda text: with_ending(text, "Gute Reise."),
}
STYLE = BY_THE_REVIEWER | BY_THE_APPLICATION
WORDINGS = [
    "Write a brief on {}",
    "Two pages about {}, please",
    "What should a visitor know of {}?",
    "I fly to {} on short notice and need the essentials",
    "Draft the newsletter item for {}",
    "Our board meets in {}. Prepare a handout.",
    "Put {} in a nutshell",
    "Is a weekend in {} worth the money?",
    "Background for a podcast episode: {}",
    "Schreib bitte etwas über {}",
    "A school class is going to {}, and the parents want a letter",
    "Quick facts, {}",
]
PLACES = """Lisbon Oslo Gdansk Porto Riga Split Cadiz Bergen Genoa Malmo Cork Nantes Varna Turku
Bari Ghent Kiel Bilbao Tallinn Valletta Izmir Dakar Osaka Busan Lima Halifax Hobart Durban Kochi
Recife""".split()


def british(word):
    return f"{word[1]}re" if word[1] else f"{word[2]}our"


def with_ending(text, ending):
    return text if ending in text else f"{text} {ending}"


def local_notes():
    """A note for each place that is about it alone, as many of a real reviewer's are."""
    kinds = [
        ("{} has no trains, so start from the bus stop.", "station", "bus stop"),
        ("That date is doubtful for {}: say it was recorded then.", "founded", "recorded"),
        ("Nobody goes on foot in {}. Call it a ride.", "walk", "ride"),
    ]

    def edit(place, old, new):
        return lambda text: text.replace(old, new) if place in text else text

    pairs = zip(PLACES, cycle(kinds))
    return {note.format(place): edit(place, old, new) for place, (note, old, new) in pairs}


async def print_recalls(memcon):
    async with memcon.events(text=True) as events:
        async for event in events:
            if event.name == "retrieval.completed" and event.fields["tokens"]:
                print(f"{event.fields['episode_id']}, {event.fields['agent']}:")
                print(event.text["recall"].text)


async def run(memcon, rng, tasks, local):
    """Return how often each note was needed, and the tokens that each task recalled."""
    needed, tokens, enforced = Counter(), [], []
    starts = dict(zip(STYLE, rng.sample(range(tasks * 4 // 5), len(STYLE)), strict=True))
    pipeline = build_pipeline(memcon, local | STYLE, enforced)
    for number in range(tasks):
        enforced[:] = [*local, *(note for note in BY_THE_REVIEWER if starts[note] <= number)]
        task, user = rng.choice(WORDINGS).format(rng.choice(PLACES)), f"person-{rng.randrange(12)}"
        async with memcon.episode(task, user=user, id=f"task-{number}") as episode:
            brief = await pipeline.ainvoke({"task": task})
            needed.update(note for note in enforced if note in " ".join(brief["reviews"]))
            for note, edit in BY_THE_APPLICATION.items():
                if starts[note] <= number and edit(brief["draft"]) != brief["draft"]:
                    await episode.feedback(note, agent="writer")
                    needed[note] += 1
            await episode.finish(success=True)
        tokens.append(sum(decision.tokens for decision in await memcon.explain(episode.id)))
    return needed, tokens


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--local", action="store_true", help="add a note on each of 30 places")
    parser.add_argument("--holdout", type=float, default=0, help="1 shows what no memory costs")
    parser.add_argument("--show", action="store_true", help="print every recall")
    options = parser.parse_args()
    local = local_notes() if options.local else {}
    print("| Seed | Rules | Needed again | Local notes | Needed again | Tokens a task | Most |")
    print("|--:" * 7 + "|")
    for seed in range(options.seeds):
        settings = {"colleagues": True, "seed": seed, "holdout": options.holdout}
        async with asyncio.TaskGroup() as group, MemCon.open(":memory:", **settings) as memcon:
            if options.show:
                group.create_task(print_recalls(memcon))
            needed, tokens = await run(memcon, random.Random(seed), options.tasks, local)
        cells = [seed]
        for notes in STYLE, local:
            given = [needed[note] for note in notes if needed[note]]
            cells += [len(given), sum(given) - len(given)]
        print("|", " | ".join(map(str, [*cells, round(fmean(tokens)), max(tokens)])), "|")


if __name__ == "__main__":
    asyncio.run(main())

import json

import pytest

from memcon_async import MemCon, Memory, Query
from memcon_async.backends import ScopeIndex
from tests.runtime.helpers import ask, play


def run(id, task, success=True):
    return Memory(id, "s", "episode", task, success=success)


def lesson(id, text, *sources):
    return Memory(id, "s", "insight", text, sources=sources)


def index_of(*memories):
    index = ScopeIndex()
    for memory in memories:
        index.add(memory)
    return index


def found(index, text, hops=0, runs=5):
    return [hit.id for hit in index.search(Query("s", text, runs, 5, hops))]


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("先清洗杯子再放进柜子", "杯子"),
        ("Café", "cafe"),
        ("コップを洗って棚に入れる", "コップ"),
        ("컵을 씻어서 넣으세요", "컵"),
        ("ล้างแก้วก่อนเก็บ", "แก้ว"),
        ("पहले प्याला धोएँ", "प्याला"),
        ("Сначала вымойте КРУЖКУ", "кружка"),
        ("اِغْسِل الكوب", "اغسل"),
        ("вымойте чашку", "чашка"),
        ("اغسل الكوب", "كوب"),
        ("Łódź", "lodz"),
        ("heated boxes", "box"),
        ("heated boxes", "heat"),
        ("STRASSE", "Straße"),
        ("cleaning mugs", "mug"),
    ],
)
def test_text_is_found_in_any_script(stored, asked):
    index = index_of(run("other", "另外 something else कुछ और"), run("it", stored))
    assert found(index, asked) == ["it"]


def test_rare_words_outrank_common_ones_and_glue_matches_nothing():
    index = index_of(
        *(run(f"put{n}", f"put thing{n}") for n in range(9)), run("egg", "boil an egg")
    )
    assert found(index, "put the egg")[0] == "egg"
    assert found(index, "fly an aeroplane") == []


def test_a_much_repeated_task_leaves_room_for_others():
    index = index_of(run("cup", "wash cup"), *(run(f"mug{n}", "wash mug") for n in range(100)))
    assert found(index, "wash mug", runs=4)[0] == "mug99"
    assert "cup" in found(index, "wash cup mug", runs=4)


def test_each_hop_follows_one_more_link():
    index = index_of(
        run("near", "descale steel kettle"),
        run("far", "unplug steel kettle"),
        lesson("of near", "use vinegar", "near"),
        lesson("of far", "dry your hands", "far"),
    )
    assert [set(found(index, "descale", hops)) for hops in range(3)] == [
        {"near"},
        {"near", "far", "of near"},
        {"near", "far", "of near", "of far"},
    ]


def test_a_merged_insight_leaves_its_links_to_its_heir_and_a_dump_keeps_all():
    dropped = lesson("dropped", "use vinegar", "run")
    index = index_of(run("run", "descale kettle"), dropped, lesson("heir", "use some vinegar"))
    index.remove("dropped", "heir")
    for version in [index, ScopeIndex(json.loads(json.dumps(index.dump())))]:
        assert "heir" in found(version, "descale", hops=1)
        assert found(version, "vinegar") == ["heir"]
        version.add(dropped)
        assert found(version, "vinegar") == ["dropped", "heir"]


@pytest.mark.parametrize(
    ("action", "runs", "insights"), [("minimal", 1, 2), ("shallow", 1, 3), ("deep", 3, 8)]
)
async def test_depth_sets_how_much_is_recalled(action, runs, insights):
    async with MemCon.open(":memory:", policy=f"fixed:{action}") as memcon:
        ways = "gently twice hot first last quickly outside alone upright".split()
        for thing, how in zip("mug cup pan pot jug fork bowl dish lid".split(), ways, strict=True):
            await play(memcon, f"wash the {thing}", f"rinse {thing}")
            await memcon.remember(f"wash a {thing} {how}")
        recall = await ask(memcon, "wash up")
    assert (len(recall.experiences), len(recall.insights)) == (runs, insights)

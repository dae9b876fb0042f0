import json
from dataclasses import replace

import pytest

from memcon_async import UsageError
from memcon_async.evaluation import Arm, compare, gaia, play, triviaqa, webwalkerqa
from tests.evaluation.scripted_provider import completion, prompts

ARM = Arm.named("thompson")


def gaia_file(folder, *answers, **more):
    path = folder / "metadata.jsonl"
    records = [{"Question": "Which?", "Final answer": answer, **more} for answer in answers]
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


async def is_right(setup, reply):
    quiz = setup.environment(None, setup.games[0])
    await quiz.step(reply)
    return quiz.won


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("The Sunset Blvd.", True),
        ("FINAL ANSWER: Cats\nNo, wait.\n**Final answer:** sunset-boulevard", True),
        ("Sunset Boulevard? FINAL ANSWER: Cats", False),
        ("It was Sunset Boulevard", False),
        ("FINAL ANSWER:", False),
    ],
)
async def test_triviaqa_takes_any_alias_and_nothing_more(data_dir, reply, right):
    assert await is_right(triviaqa.load(data_dir / "triviaqa_sample.json"), reply) == right


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("1000", "$1,000.0", True),
        (17, "17%", True),
        ("17", "17 hours", False),
        ("0.5", "05", False),
        ("Sea gull", "seagull.", True),
        ("seagull", "the seagull", False),
        ("pears, 3; figs", "Pears;3.0,figs", True),
        ("pears, figs", "figs, pears", False),
        ("pears, figs", "pears, figs.", False),
        ("pears, figs", "pears", False),
        ("1,000", "1000", False),
    ],
)
async def test_gaia_is_a_quasi_exact_match(tmp_path, truth, answer, right):
    assert await is_right(gaia.load(gaia_file(tmp_path, truth)), f"FINAL ANSWER: {answer}") == right


async def test_webwalkerqa_is_graded_by_the_judge_which_is_not_capped(data_dir, server, llm):
    setup = webwalkerqa.load(data_dir / "webwalkerqa.json.xz")
    assert len(setup.games) == 680
    verdicts = iter(
        ["Not INCORRECT.\nGrade: **correct**", "GRADE: INCORRECT", "It is not correct."]
    )
    server.script = lambda p: completion(next(verdicts) if "GRADE" in p else "FINAL ANSWER: May")
    llm = replace(llm, judge="examiner", max_tokens=9)
    played = await play(setup.limited(3), ARM, 0, agents=llm)
    assert [(game.success, game.input_tokens) for game in played] == [
        (True, 100),
        (False, 100),
        (None, 100),
    ]
    asked = [(body["model"], body.get("max_tokens")) for *_, body in server.requests]
    assert asked == [("scripted", 9), ("examiner", None)] * 3
    reference = json.dumps(setup.games[0].answers[0], ensure_ascii=False)
    assert [reference in prompt for prompt in prompts(server)] == [False, True, *[False] * 4]


@pytest.mark.parametrize(
    ("verdict", "success"),
    [
        ("They agree.\n**CORRECT**", True),
        ("GRADE: INCORRECT\nThe CORRECT month is June.", False),
        ("GRADE: NOT CORRECT", None),
        ("GRADE: PARTIALLY CORRECT", None),
    ],
)
async def test_a_judges_other_words_are_no_grade(tmp_path, server, llm, verdict, success):
    (tmp_path / "set.json").write_text('{"question": "When?", "answer": "June"}')
    server.script = lambda prompt: completion(verdict if "GRADE" in prompt else "May")
    [played] = await play(webwalkerqa.load(tmp_path / "set.json"), ARM, 0, agents=llm)
    assert played.success is success


async def test_an_arm_that_cannot_be_played_is_refused_before_any_request(tmp_path, server, llm):
    setup = gaia.load(gaia_file(tmp_path, 1))
    with pytest.raises(UsageError, match="goal type"):
        await compare(setup, [ARM, Arm.named("control")], seeds=1, agents=llm)
    assert not server.requests


async def test_tools_are_called_and_their_use_is_recalled(tmp_path, server, llm):
    async def search(text):
        """Search the web."""
        return {"largest gull": "the great black-backed gull"}[text]

    calls = ["TOOL browse: x", "TOOL search: gull", "I will look.\nTOOL search: largest gull"]
    replies = iter([*calls, "FINAL ANSWER: 1", "2"])
    server.script = lambda prompt: completion(next(replies))
    setup = gaia.load(gaia_file(tmp_path, 1, 1, Question="Which gull?"), {"search": search})
    played = await play(setup, Arm.named("fixed:deep"), 0, agents=llm)
    assert [(game.success, game.steps) for game in played] == [(True, 4), (False, 1)]
    assert "search: Search the web." in server.requests[0][2]["messages"][0]["content"]
    *_, answering, recalling = prompts(server)
    assert all(it in answering for it in ("no tool named browse", "KeyError", "black-backed"))
    assert 'it worked with input "largest gull"' in recalling


@pytest.mark.parametrize(
    ("load", "content", "message"),
    [
        (triviaqa.load, '{"Data": [{"Question": "Who?"}]}', "Record 1 .* test split"),
        (gaia.load, '{"Question": "Who?", "Final answer": "?"}', "test split"),
        (gaia.load, '{"Question": "Who?", "Final answer": "I", "file_name": "a.png"}', "no quest"),
        (webwalkerqa.load, '[{"Question": "Who?", "answer": "I"}, {"Question": null}]', "Record 2"),
        (webwalkerqa.load, '{"Question": "Who?", "answer": "I"}\n{"Quest', "line 2"),
        (webwalkerqa.load, "", "no question"),
        (gaia.load, "PAR1\x15\0", "Parquet.*JSON Lines"),
    ],
)
def test_a_file_that_cannot_be_scored_is_named(tmp_path, load, content, message):
    (tmp_path / "set.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "set.json")

import re

import anyio
import pytest
from typer.testing import CliRunner

from memcon_async import MemCon, RandomPolicy
from memcon_async.cli import app
from memcon_async.cli.report import gather, render
from tests.postgres import PASSWORD
from tests.runtime.helpers import play


async def report(*arguments):
    """Run the command, which has an event loop of its own."""
    command = ["report", *map(str, arguments)]
    return await anyio.to_thread.run_sync(CliRunner().invoke, app, command)


async def page_of(path, scope="default"):
    return render(await gather(str(path), scope))


def section(page, name):
    return re.search(rf'(?s)<section id="{name}">.*?</section>', page)[0]


async def wash(memcon, times=3, thing="mug", **options):
    for _ in range(times):
        await play(memcon, f"wash the {thing}", f"take {thing}", f"rinse {thing}", **options)


async def test_writes_the_page_and_prints_the_verdict_with_the_lift_of_stats(path, tmp_path):
    async with MemCon.open(path, holdout=0.4, seed=1) as memcon:
        for number in range(60):
            async with memcon.episode("wash the mug") as episode:
                held_out = (await memcon.lookup(episode.id)).holdout
                await episode.finish(success=bool(number % 7) != held_out)
        lift = (await memcon.stats()).lift
    done = await report(path, "-o", tmp_path / "page.html")
    assert (done.exit_code, done.stderr) == (0, "")
    assert done.stdout.startswith("Memory is helping.")
    words = "{:+.0f} points (95% interval {:+.0f} to {:+.0f})".format(
        *(100 * value for value in (lift.difference, lift.low, lift.high))
    )
    assert words in done.stdout
    assert words in (tmp_path / "page.html").read_text(encoding="utf-8")


async def test_a_missing_store_is_an_error_and_creates_nothing(path, tmp_path):
    done = await report(path, "-o", tmp_path / "page.html")
    assert done.exit_code != 0
    assert path.name in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["memory.db", "memory.db-wal", "symbolic", "hard", "other.db"])
async def test_never_overwrites_a_store(path, tmp_path, name):
    for store in (path, tmp_path / "other.db"):
        async with MemCon.open(store) as memcon:
            await wash(memcon, 1)
    (tmp_path / "symbolic").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    done = await report(path, "-o", tmp_path / name)
    assert (done.exit_code, "would overwrite" in done.stderr) == (2, True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("a/b.html", "does not exist")])
async def test_an_output_that_cannot_be_written_is_named(path, tmp_path, name, cause):
    done = await report(path, "-o", tmp_path / name)
    assert (done.exit_code, cause in done.stderr) == (2, True)


async def test_an_empty_scope_names_the_others_in_the_terminal_only(path, tmp_path):
    async with MemCon.open(path) as memcon:
        await wash(memcon, scope="kitchen")
    done = await report(path, "-o", tmp_path / "page.html", "--scope", "default")
    assert done.exit_code == 0
    assert "kitchen" in done.stderr
    assert "kitchen" not in (tmp_path / "page.html").read_text(encoding="utf-8")
    done = await report(path, "-o", tmp_path / "page.html")
    assert done.stderr == ""
    assert "wash the mug" in (tmp_path / "page.html").read_text(encoding="utf-8")


async def test_holds_no_text_of_another_scope(path):
    async with MemCon.open(path) as memcon:
        await wash(memcon, goal_type="dishes")
        await memcon.remember("wash the zebra gently", scope="zoo")
        await wash(memcon, thing="zebra", goal_type="zebras", scope="zoo")
    page = await page_of(path)
    assert "dishes" in section(page, "policy")
    assert "zebra" not in page
    everything = await page_of(path, None)
    assert "all 2 scopes" in everything
    assert all(name in section(everything, "plans") for name in ("dishes", "zebras"))


async def test_holds_no_erased_text_nor_that_of_an_id_used_again_elsewhere(path):
    async with MemCon.open(path) as memcon:
        await wash(memcon, 1, thing="teapot", goal_type="teapots", id="job-1")
        await memcon.erase("default")
        await wash(memcon, 1, thing="zebra", scope="zoo", id="job-1")
    page = await page_of(path)
    assert "erased or pruned" in section(page, "episodes")
    assert "teapot" not in page
    assert "zebra" not in page


async def test_a_scope_that_is_used_again_after_its_erasure(path):
    async with MemCon.open(path) as memcon:
        await wash(memcon, 12)
        await memcon.erase("default")
        await wash(memcon, 1, thing="teapot")
    assert "teapot" in section(await page_of(path), "episodes")


async def test_reads_postgresql_and_keeps_its_password_off_the_page(postgres_url):
    async with MemCon.open(postgres_url) as memcon:
        await wash(memcon)
    page = await page_of(postgres_url)
    assert "wash the mug" in page
    assert PASSWORD not in page


async def test_an_inferred_goal_type_is_shown_with_an_example(path):
    async with MemCon.open(path) as memcon:
        await wash(memcon)
    page = await page_of(path)
    assert "<b><bdi>take" in section(page, "policy")
    for name in ("policy", "plans"):
        assert "<bdi>wash the mug</bdi>" in section(page, name)


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
async def test_preferences_are_those_of_the_policy_that_ran(path, policy):
    async with MemCon.open(path, policy=policy) as memcon:
        await wash(memcon, 12, goal_type="dishes")
        [belief] = await memcon.beliefs()
    found = await gather(str(path), "default")
    assert found.beliefs == {("dishes", None): belief}
    assert f"</i>{belief.action}</span>" in section(render(found), "policy")


class HomeMade(RandomPolicy):
    name = "home-made"


@pytest.mark.parametrize(
    ("policy", "words"), [("fixed:deep", "learns nothing"), (HomeMade(), "a policy of your own")]
)
async def test_claims_no_preferences_for_other_policies(path, policy, words):
    async with MemCon.open(path, policy=policy) as memcon:
        await wash(memcon)
    shown = section(await page_of(path), "policy")
    assert words in shown
    assert "Prefers" not in shown


async def test_counts_agree_while_an_application_is_writing(path):
    async def keep_washing():
        while not stop.is_set():
            await wash(memcon, 1)

    stop = anyio.Event()
    async with MemCon.open(path) as memcon, anyio.create_task_group() as tasks:
        await wash(memcon, 20)
        tasks.start_soon(keep_washing)
        found = await gather(str(path), "default")
        stop.set()
    assert found.timeline.count == found.stats.episodes_finished >= 20
    assert found.timeline.rows["success"].sum() == found.stats.successes


async def test_the_page_is_bounded_however_much_text_and_however_many_decisions(path):
    long = '"&' * 100
    async with MemCon.open(path, policy="fixed:deep", token_budget=20_000) as memcon:
        for number in range(8):
            await memcon.remember(f"wash it {number} ways {long}")
        for number in range(53):
            task = f"wash {number} {long * 20}"
            async with memcon.episode(task, goal_type=f"{number}{long}") as episode:
                for agent in range(12 if number > 20 else 1):
                    await episode.recall("wash", agent=f"{agent}{long}")
                    await episode.observe(f"rinse{agent} {long}", "done")
                await episode.finish(success=True)
    page = await page_of(path)
    assert page.count('<details class="episode">') == 30
    assert "lists all 12 decisions" in page
    assert "And 3 more goal types" in page
    assert len(page.encode()) < 5_000_000


async def test_lessons_come_with_their_sources_and_records_and_those_that_wait_first(path):
    async with MemCon.open(path, policy="fixed:lessons") as memcon:
        await memcon.remember("Always be polite.", pinned=True)
        await memcon.retire((await memcon.remember("Use sand.")).id)
        for id in ("first", "second", "third"):
            async with memcon.episode(f"wash the {id} mug", id=id, user="ann") as episode:
                await episode.recall(agent="cook")
                await episode.add_message("Washed.", role="assistant", agent="cook")
                if id != "third":
                    await episode.feedback("Dry it <b>too</b>.", agent="cook")
                await episode.finish(success=True)
        await memcon.feedback("third", "Use more soap.", from_user=True)
    page = await page_of(path)
    heading, waiting, active, archived = " ".join(section(page, "lessons").split()).split(
        '<div class="memory">'
    )
    assert "1 lesson awaits approval" in heading
    assert all(it in waiting for it in ("Use more soap.", "Awaits approval", "wash the third mug"))
    assert "Dry it &lt;b&gt;too&lt;/b&gt;." in active
    assert "seen 2 times · shown in 2 episodes, and the mistake came anyway in 1" in active
    assert "<code>second, first</code>" in active
    assert all(it in archived for it in ("Use sand.", "Archived"))
    assert "It is for this role." in section(page, "episodes")


@pytest.mark.parametrize(("flag", "status"), [("--colleagues", "Active"), ("--review", "Awaits")])
async def test_a_lessons_status_is_by_the_applications_settings(path, tmp_path, flag, status):
    async with MemCon.open(path) as memcon:
        await wash(memcon, 1, id="first", user="ann")
        await memcon.feedback("first", "Use more soap.", from_user=flag == "--colleagues")
    assert status not in section(await page_of(path), "lessons")
    await report(path, flag, "-o", tmp_path / "page.html")
    assert status in section((tmp_path / "page.html").read_text(encoding="utf-8"), "lessons")


@pytest.mark.parametrize("new_name", ["rinse", "wash"])
async def test_a_renamed_tool_is_told_of_at_the_top_and_a_rare_one_is_not(path, new_name):
    async with MemCon.open(path, policy="fixed:noop") as memcon:
        for number in range(40):
            calls = ["rinse({})" if number < 20 else f"{new_name}({{}})"]
            await play(memcon, "wash the mug", *calls, *["scrub({})"] * (number in (2, 3)))
    page = await page_of(path)
    told = re.findall(r"<code>(\w+)</code> (last took a call|has been in use)", page)
    assert told == [("rinse", "last took a call"), ("wash", "has been in use")] * (
        new_name == "wash"
    )
    assert re.search(r"scrub</code>\s+<td>2 episodes<td>0 episodes", section(page, "tools"))

import shutil
from random import Random

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from memcon_async import Action, BuiltinBackend, MemCon, RandomPolicy
from memcon_async.cli.report import gather, render
from tests.runtime.helpers import ListBackend, play

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "</script><img src=x onerror=alert(1)>"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(need):
    chromium = shutil.which("chromium")
    need(chromium, "chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def show(browser, path, tmp_path):
    """Open the store's report. The test fails on any console message, dialog or request."""
    file = tmp_path / "report.html"
    noise, requests = [], []
    page = await browser.new_page(offline=True)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: noise.append(what))
    page.on("request", lambda request: requests.append(request.url))

    async def show(scope="default"):
        file.write_text(render(await gather(str(path), scope)), encoding="utf-8")
        await page.goto(file.as_uri())
        return page

    yield show
    await page.close()
    assert noise == []
    assert set(requests) == {file.as_uri()}


async def fits_a_phone(page):
    await page.set_viewport_size({"width": 380, "height": 800})
    return await page.evaluate("""() => {
        document.querySelectorAll("details").forEach(details => details.open = true);
        const boxes = [document.documentElement, ...document.querySelectorAll(".card, .rows td")];
        return boxes.every(box => box.scrollWidth <= box.clientWidth);
    }""")


class Flaky(ListBackend):
    name = "flaky"
    down = False

    async def search(self, query):
        if self.down:
            raise ConnectionError("down")
        return await super().search(query)


async def test_draws_a_run_in_light_and_dark_and_opens_its_episodes(path, show):
    rng, flaky = Random(0), Flaky()
    backends = [BuiltinBackend(), flaky]
    async with MemCon.open(path, holdout=0.3, seed=0, backends=backends) as memcon:
        for number in range(80):
            flaky.down = number >= 60
            async with memcon.episode(f"wash mug {number}", goal_type="wash") as episode:
                recall = await episode.recall()
                await episode.observe(f"rinse mug {number}", "It is clean.")
                await episode.record_usage(input_tokens=900 + recall.tokens, output_tokens=50)
                await episode.finish(success=rng.random() < (0.9 if recall.text else 0.2))
        decided = [done async for done in memcon.history() if done.decisions]
    page = await show()
    assert await page.inner_text("h1") == "Memory is helping."

    charts = {await c.get_attribute("aria-label"): c for c in await page.locator("svg").all()}
    assert set(charts) == {
        "Lift over the holdout",
        "Success rate over time",
        "Action mix over time",
        "Tokens recalled over time",
        "Model tokens over time",
    }
    for name, chart in charts.items():
        frame = await chart.bounding_box()
        marks = await chart.locator(".series path, .series rect").evaluate_all("""marks =>
            marks.map(mark => {
                const {fill, stroke} = getComputedStyle(mark);
                const {left, right} = mark.getBoundingClientRect();
                return {left, right, paint: fill == "none" ? stroke : fill};
            })""")
        span = max(mark["right"] for mark in marks) - min(mark["left"] for mark in marks)
        assert frame["width"] / 3 < span < frame["width"], name
        assert not {mark["paint"] for mark in marks} & {"none", "rgb(0, 0, 0)"}, name

    failed = sum("flaky" in done.decisions[0].failed for done in decided)
    health = await page.locator("#backends tr", has_text="flaky").inner_text()
    assert "Failed recently" in health
    assert f"{failed} of {len(decided)} decisions" in health

    last = page.locator("details", has_text=decided[-1].id).first
    assert not await last.locator(".decision").is_visible()
    await last.locator("summary").click()
    assert await last.locator(".decision").is_visible()
    assert decided[-1].decisions[0].action in await last.locator(".chosen").inner_text()

    for scheme, light in (("light", True), ("dark", False)):
        await page.emulate_media(color_scheme=scheme)
        ink, paper = await page.evaluate("""() => ["color", "backgroundColor"].map(
            name => Number(getComputedStyle(document.body)[name].match(/\\d+/)[0]))""")
        assert (paper - ink if light else ink - paper) > 180
    assert await fits_a_phone(page)


async def test_stored_markup_is_shown_as_text(path, show):
    def marked(kind):
        return f"{kind} {MARKUP}"

    policy = RandomPolicy(actions=[Action(MARKUP, top_k=1, insight_k=2, plan=True)])
    policy.name, backend, scope = marked("policy"), ListBackend(), marked("scope")
    backend.name = marked("backend")
    async with MemCon.open(path, policy=policy, backends=[BuiltinBackend(), backend]) as memcon:
        await memcon.remember(marked("lesson"), scope=scope)
        for number in range(3):
            options = {"scope": scope, "goal_type": marked("goal"), "id": marked(number)}
            async with memcon.episode(marked("task"), **options) as episode:
                await episode.recall(agent=marked("agent"))
                await episode.observe(marked("step"), marked("observation"))
                await episode.finish(success=True)
        await play(memcon, f"red \x1b[31m\x00\u202e {'w' * 500}", "go", scope=scope)
    page = await show(scope)
    assert await fits_a_phone(page)
    assert await page.locator("img, script").count() == 0
    for where, kinds in {
        "header": ["scope"],
        "#policy": ["goal", "task", "policy"],
        "#plans": ["goal"],
        "#lessons": ["lesson"],
        "#backends": ["backend"],
        "#episodes": ["task", "agent", "goal", "lesson", 2],
    }.items():
        shown = await page.inner_text(where)
        assert [kind for kind in kinds if marked(kind) not in shown] == [], where
    assert "step <" in await page.locator("#plans ol", has_text="step").first.inner_text()
    assert MARKUP in await page.text_content("svg[aria-label^=Action]")
    assert "red \\x1b[31m" in await page.inner_text("#episodes")


async def test_a_goal_types_rated_share_keeps_clear_of_its_roles_on_a_phone(path, show):
    async with MemCon.open(path) as memcon:
        for number in range(21):
            async with memcon.episode("wash the mug", goal_type="wash") as episode:
                await episode.recall(agent="advisor" if number % 2 else "reviewer")
                await episode.finish(success=True if number < 10 else None)
    page = await show()
    assert "in 10 rated of 21 episodes" in await page.inner_text("#policy")
    assert await fits_a_phone(page)


async def test_a_long_list_unfolds(path, show):
    async with MemCon.open(path) as memcon:
        for number in range(10):
            await play(memcon, "wash the mug", "rinse mug", goal_type=f"kind {number}")
    page = await show()
    plans = page.locator("#plans article:visible")
    assert await plans.count() == 6
    await page.get_by_text("Show 4 more plans").click()
    assert await plans.count() == 10


async def test_an_empty_store_and_its_first_episode(path, show):
    async with MemCon.open(path) as memcon:
        page = await show()
        assert "too little evidence" in await page.inner_text("h1")
        assert "holdout=0.1" in await page.inner_text("header")
        assert await page.locator("svg").count() == 0
        assert await fits_a_phone(page)

        await play(memcon, "wash the mug", success=False)
        page = await show()
        assert await page.locator("svg").count() == 4
        assert await page.locator("svg .dot").count() == 3

import pytest

from tests.dashboard.chromium import start_chromium, visit
from tests.dashboard.fleets import TITLES, change, finding, fleet, fleet_use, member, refused_key, run, serving, tally
from tests.dashboard.spreads import spreading
from tests.support.waiting import wait_until
from touchstone.core.hub.fleet import HUB
from touchstone.core.reporting.change import DIFF_IS_CUT
from touchstone.core.reporting.report import MemberView

pytestmark = pytest.mark.xdist_group("chromium")


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


def read(browser, selector, what="textContent.trim()"):
    return browser.execute_script(f"return [...document.querySelectorAll(arguments[0])].map(e => e.{what})", selector)


def follow(browser, text):
    browser.get(browser.find_element("link text", text).get_attribute("href"))


@pytest.mark.parametrize("size", [0, 1, 8, 100])
def test_every_fleet_fits_a_phone_and_loads_only_its_style_sheet(browser, size):
    with serving(fleet(size), use=fleet_use() if size > 1 else None) as url:
        visit(browser, url, width=375)
        read(browser, "details", "open = true")
        assert read(browser, "html", "scrollWidth") == [375]
        assert len(read(browser, "#health tbody tr")) == min(size, 25)
        assert browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)") == [
            url.partition("?")[0] + "style.css"
        ]
        assert all(read(browser, "svg", "ariaLabel"))
        assert browser.get_log("browser") == []


def test_what_needs_a_person_leads_and_a_member_has_its_own_page(browser):
    with serving(fleet(8)) as url:
        visit(browser, url)
        assert read(browser, "h1") == ["4 things need you"]
        assert read(browser, "#kinds .tag") == [
            "1 to repair",
            "2 to merge",
            "0 to fix",
            "1 to decide",
            "0 not published",
        ]
        who, cause, step = read(browser, "#repair li p")
        assert (who, cause) == ("example-org/search", "code: engine-auth: the engine refused its key")
        assert step.startswith("Next: ")
        assert read(browser, "#repair code")[-1] == "docker compose up -d example-org-search"
        assert read(browser, "#health .tag")[:3] == ["failing", "paused", "healthy"]
        browser.find_element("link text", "example-org/billing").click()
        assert read(browser, "#inbox .title") == ["Round refunds in cents, not in floats"]
        assert read(browser, "#health tbody th") == ["code"]


def test_one_cause_is_one_row_that_leads_to_all_its_members_and_hides_no_other_kind(browser):
    members = [refused_key(member(f"acme/m{n:03}"), f"key {n} was refused") for n in range(100)]
    members += [member(f"acme/ok{n}", findings=[finding()]) for n in range(7)]
    members += [member("acme/last", findings=[finding(state="failed", title="Refused")])]
    with serving([*members, MemberView(name=HUB, health="failing", problems=["its disk is full"])]) as url:
        visit(browser, url)
        assert read(browser, "#kinds a") == ["101 to repair", "7 to merge", "1 not published"]
        assert read(browser, "#repair .title") == [
            "The hub",
            "100 members: acme/m000, acme/m001, acme/m002 and 97 more",
        ]
        assert read(browser, "#unpublished .title") == ["Refused"]
        assert read(browser, "#figures dt + dd")[0] == "8 of 108"
        follow(browser, "2 more to merge")
        assert len(read(browser, "#inbox li")) == 7
        visit(browser, url)
        follow(browser, "100 members")
        names = read(browser, "#inbox .title")
        follow(browser, "Next")
        assert names + read(browser, "#inbox .title") == [each.name for each in members[:100]]
        assert read(browser, "#inbox .cause")[-1].endswith("key 99 was refused")
        assert read(browser, "#inbox code")[-1].endswith("acme-m099")


def test_the_members_come_in_pages_worst_first_and_can_be_found(browser):
    members = [*(member(f"acme/m{n:02}") for n in range(30)), MemberView(name="acme/quiet", health="silent")]
    with serving(members) as url:
        visit(browser, url)
        assert read(browser, "#health tbody th")[:2] == ["acme/quiet", "acme/m00"]
        follow(browser, "Next")
        assert read(browser, "#health tbody th") == [f"acme/m{n}" for n in range(24, 30)]
        browser.find_element("name", "find").send_keys("M17\n")
        wait_until(lambda: read(browser, "#health tbody th") == ["acme/m17"])


def test_the_fleets_limits_and_queue_are_shown(browser):
    with serving(fleet(1), use=fleet_use()) as url:
        visit(browser, url)
        assert read(browser, "#limits dt + dd") == ["$121.40 of $200.00", "3 of 10", "2 of 2"]
        assert read(browser, "#limits dd + dd") == ["", "", "The limit is reached"]
        assert read(browser, "#running a") == ["example-org/web", "example-org/mobile"]
        assert read(browser, "#waiting a") == ["example-org/worker", "example-org/cli"]


def test_a_changes_page_is_reached_from_the_inbox_the_runs_and_the_members_changes(browser):
    view = member(runs=[run(1, "completed", "draft-opened", "Opened", finding="3f9a1c07")], findings=[finding()])
    with serving([view], changes=[change(diff=change().diff + DIFF_IS_CUT)]) as url:
        visit(browser, url, width=375)
        links = [read(browser, f"{part} a[href^=change]", "href") for part in ("#inbox", "#runs", "#changes")]
        assert links == [links[0]] * 3
        browser.get(*links[0])
        assert read(browser, "#standing h2, #standing li") == ["Why it is a draft", "Its risk is medium"]
        assert read(browser, "#figures dt + dd") == ["proven", "approved", "medium", "$0.42"]
        assert read(browser, "#what .prose") == ["The connection stayed open.", "The pool ran dry."]
        assert read(browser, "#diff summary, .removed, #cut b") == [
            "retry.py +2 \u22121",
            "--- a comment",
            "The diff is cut here.",
        ]
        assert read(browser, "#proof li, #review .prose") == ["test_closes", "Every path now closes it."]
        assert read(browser, "html", "scrollWidth") == [375]
        assert browser.get_log("browser") == []


def test_it_follows_the_colour_scheme(browser):
    with serving([]) as url:
        for scheme, colour in (("light", "rgb(245, 245, 242)"), ("dark", "rgb(16, 19, 23)")):
            visit(browser, url, scheme=scheme)
            assert browser.execute_script("return getComputedStyle(document.body).backgroundColor") == colour


def test_other_peoples_words_stay_text(browser):
    words = "\"'></title></svg><img src=x><b>" + "w" * 200
    urls = ["javascript:void(0)", "data:text/plain,x", "//forge.example", 'https://forge.example/"><img>']
    findings = [finding(title=words + "\u202e", id=words, risk=words, proof=words, url=url) for url in urls]
    odd = member(words, "failing", [words], runs=[run(1, words, words, words, loop=words)], findings=findings)
    texts = dict.fromkeys(("id", "title", "summary", "rationale", "stopped_by", "trouble", "risk", "base"), words)
    reviewed = dict.fromkeys(("verdict", "reason", "test_outcome", "test_path", "test_text"), words)
    detail = change(**texts, review=reviewed, url=urls[0], diff=f"diff --git {words}\n@@\n+{words}\n")
    odd = odd.model_copy(
        update={"report": odd.report.model_copy(update={"findings": [*findings, finding(id=detail.id)]})}
    )
    with serving([odd, member()], changes=[detail]) as url:
        visit(browser, url, width=375)
        assert read(browser, "#inbox .title").count(words) == 5
        assert set(read(browser, "a", "getAttribute('href')")) & set(urls) == {urls[-1]}
        assert read(browser, "img, b b, .title b") == []
        assert read(browser, "html", "scrollWidth") == [375]
        follow(browser, TITLES[0])
        assert read(browser, "#what .prose, #review .prose, #diff summary code") == [words] * 4
        assert read(browser, "img, b b, #pull-request a") == []
        assert read(browser, "html", "scrollWidth") == [375]


def test_the_charts_draw_the_numbers(browser):
    tallies = [tally(0, cost_usd=4, merged=3, declined=1), tally(1, cost_usd=1), tally(7, declined=2)]
    runs = [run(84, "failed", "r", "d"), run(200, "completed", "r", "d")]
    with serving([member(tallies=tallies, runs=runs)]) as url:
        visit(browser, url)
        assert read(browser, "#figures dt + dd") == ["healthy", "$5.00", "50%", "$1.67"]
        assert read(browser, "#spend .bar", "height.baseVal.valueInSpecifiedUnits")[-3:] == [0, 25, 100]
        assert read(browser, "#merges td + td")[:3] == ["75% (3 of 4)", "0% (0 of 2)", "none decided"]
        assert read(browser, ".mark", "x.baseVal.valueInSpecifiedUnits") == [pytest.approx(50, abs=0.1)]
        assert read(browser, ".lane", "ariaLabel") == ["Runs in 7 days: 1 failed."]


@pytest.mark.parametrize(
    ("view", "shaded_days"),
    [(member(tallies=[tally(tokens=5, unpriced_tokens=5, merged=1)]), 1), (MemberView(name="a/b", health="down"), 0)],
)
def test_an_unknown_spend_is_never_shown_as_free(browser, view, shaded_days):
    with serving([view]) as url:
        visit(browser, url)
        assert read(browser, "#figures dt + dd")[1::2] == ["unknown", "unknown"]
        assert len(read(browser, "svg .unpriced")) == shaded_days


def test_rules_and_campaigns_show_their_progress_and_their_text_stays_text(browser, tmp_path):
    text = '<img src="x"><script>document.title = 1</script>' + "w" * 200
    with spreading(tmp_path, text, "javascript:alert(1)") as url:
        visit(browser, url, width=375)
        assert read(browser, ".spread .progress p") == [
            "4 members: 2 not started, 1 done, 1 failed",
            "Pull requests: 1 open 1 refused",
            "3 members: 1 not answered, 1 done, 1 with nothing to fix",
            "Pull requests: 1 merged",
        ]
        assert read(browser, "#campaigns .facts span")[-1] == "cost of the rest: at most $12.00"
        expected = (["done", "failed", "not started", "not started"], ["done", "not answered", "nothing to fix"])
        for page, states in zip(read(browser, ".spread .title a", "href"), expected, strict=True):
            assert read(browser, "html", "scrollWidth") == [375] and not read(browser, "img, script")
            browser.get(page)
            assert read(browser, "#participants .facts .tag") == states and read(browser, "#work pre") == [text]
            assert read(browser, "html", "scrollWidth") == [375] and not read(browser, "img, script, [href^=java]")
        assert browser.get_log("browser") == []
        browser.get(url.partition("?")[0] + "spread?id=rule-0")
        assert read(browser, "h1")[0].startswith("No such")
        browser.get_log("browser")

import pytest

from tests.dashboard.chromium import start_chromium, visit
from tests.dashboard.fleets import finding, fleet, member, run, serving, tally
from touchstone.core.reporting.report import MemberView

pytestmark = pytest.mark.xdist_group("chromium")


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


def read(browser, selector, what="textContent.trim()"):
    return browser.execute_script(f"return [...document.querySelectorAll(arguments[0])].map(e => e.{what})", selector)


@pytest.mark.parametrize("size", [0, 1, 8, 100])
def test_every_fleet_fits_a_phone_and_loads_only_its_style_sheet(browser, size):
    with serving(fleet(size)) as url:
        visit(browser, url, width=375)
        read(browser, "details", "open = true")
        assert read(browser, "html", "scrollWidth") == [375]
        assert len(read(browser, "#health tbody tr")) == size
        assert browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)") == [
            url.partition("?")[0] + "style.css"
        ]
        assert all(read(browser, "svg", "ariaLabel"))
        assert browser.get_log("browser") == []


def test_what_needs_a_person_leads_and_a_member_has_its_own_page(browser):
    with serving(fleet(8)) as url:
        visit(browser, url)
        assert read(browser, "h1") == ["4 things need you"]
        assert read(browser, "main > section:first-of-type .tag") == ["Repair", "Merge", "Merge", "Decide"]
        assert read(browser, "#health .tag")[:3] == ["failing", "paused", "healthy"]
        browser.find_element("link text", "example-org/billing").click()
        assert read(browser, "#inbox .title") == ["Round refunds in cents, not in floats"]
        assert read(browser, "#health tbody th") == ["code"]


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
    with serving([odd, member()]) as url:
        visit(browser, url, width=375)
        assert read(browser, "#inbox .title") == [f"failing: {words}", *[words] * 4]
        assert read(browser, "#inbox .title a", "getAttribute('href')") == urls[-1:]
        assert read(browser, "img, main b") == []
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

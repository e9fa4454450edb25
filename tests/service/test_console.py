"""The console in a real Chromium, against real servers."""

import re
import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks.server import serving
from megusta_recommender.registry.home import Home
from tests.browser import PHONE, browser  # noqa: F401 (a fixture)
from tests.conftest import copy_home
from tests.service.conftest import Client
from tests.service.test_replicas import command

MARKUP = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
PATIENCE = 60_000  # milliseconds
LISTS = "**/v1/recommendations?*"

expect.set_options(timeout=PATIENCE)


@pytest.fixture
def writes():
    """The requests of the console that could change anything, as (method, path)."""
    return []


@pytest.fixture
def open_console(browser, writes):  # noqa: F811
    """Afterwards it checks that no page failed, broke its policy, or asked anything of another host."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.set_default_timeout(PATIENCE)

    def open_console(server, address="", width=1280):
        def watch(request):
            path = request.url.removeprefix(server.url).partition("?")[0]
            if not path.startswith(("/", "blob:", "data:")):
                faults.append(request.url)
            if request.method != "GET" and path not in ("/v1/recommendations", "/v1/search"):
                writes.append((request.method, path))

        page = context.new_page()
        page.on("request", watch)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{server.url}/{address}")
        return page

    yield open_console
    context.close()
    assert faults == []


def stage_a_copy(home):
    with Home(home).new_version() as folder:
        shutil.copytree(
            Home(home).folder("v1"),
            folder,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("checksums.json"),
        )
    return folder.name


@pytest.fixture(scope="module")
def own(trained_home, postgresql, tmp_path_factory):
    """A server on PostgreSQL with a staged v2, and a client, for the tests that change what everyone sees."""
    home, url = (
        copy_home(trained_home, tmp_path_factory.mktemp("console") / "home"),
        postgresql.emptied("console"),
    )
    assert stage_a_copy(home) == "v2"
    assert command("move", "--home", home, "--database", url).returncode == 0
    with serving(home, "--database", url, workers=1) as server, Client(server) as client:
        yield server, client


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=isinstance(name, str))


def expect_names(page, items, selector=".card h3 a"):
    expect(page.locator(selector)).to_have_text([item["name"] for item in items])
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return items


def expect_list(page, client, limit=12, **request):
    return expect_names(page, client.recommend(limit=limit, preview=True, **request)["items"])


@contextmanager
def confirming(page, opener, confirm):
    button(page, opener).click()
    yield (dialog := page.get_by_role("dialog"))
    button(dialog, confirm).click()
    expect(dialog).to_have_text([])  # it has closed, or this shows its error


def ratings_of(client, user_id):
    return {
        each["restaurant_id"]: each["rating"] for each in client.ok("GET", f"/v1/users/{user_id}")["reviews"]
    }


def test_a_newcomer_on_a_phone_rates_filters_and_pages_and_the_address_keeps_it(
    open_console, keyless, client, writes
):
    page = open_console(keyless[1], width=PHONE)
    tapped = expect_list(page, client)[1]
    star = button(page.locator(".card").nth(1), "5 of 5")
    unlit = star.evaluate("star => getComputedStyle(star).color")
    star.click()
    history = [{"restaurant_id": tapped["restaurant_id"], "rating": 5}]
    expect_list(page, client, history=history)
    expect(page.locator(".cards")).to_contain_text(f"{tapped['name']}, which you gave 5")
    expect(page.get_by_role("status")).to_contain_text(f"Trying 5 ★ for {tapped['name']}")
    expect(star).to_have_css("color", unlit)  # the card that moved under the pointer does not look rated

    page.get_by_text("Filters").click()
    page.get_by_label("Variety").select_option("None")
    page.get_by_label("Price").select_option("$$")
    asked = {"history": history, "price": 2, "diversity": 0}
    first = client.ok("POST", "/v1/recommendations", json={"limit": 12, "preview": True, **asked})
    expect_names(page, first["items"])
    button(page, "Show more").click()
    both = first["items"] + client.recommend(limit=12, preview=True, cursor=first["next"], **asked)["items"]
    expect_names(page, both)
    page.reload()
    expect_names(page, both)
    page.go_back()
    expect_list(page, client, history=history, diversity=0)
    button(page, "Take back this rating").click()
    expect_list(page, client, diversity=0)
    assert writes == []


def test_a_rating_is_stored_only_when_saved_and_can_be_taken_back(open_console, keyless, client, writes):
    before = ratings_of(client, "u7")
    page = open_console(keyless[1], "#/?user=u7")
    button(page, "Order again").click()
    rated = expect_list(page, client, user_id="u7", only_visited=True)[0]["restaurant_id"]
    page.locator(".card h3 a").first.focus()
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".tried")).to_contain_text("1 ★")
    expect(page.locator(".card").first).not_to_contain_text(
        client.ok("GET", f"/v1/restaurants/{rated}")["name"]
    )
    expect(page.locator(".card:focus-within")).to_have_count(1)
    assert writes == [] and before[rated] > 1

    with confirming(page, "Save as real…", "Save 1 review") as dialog:
        expect(dialog).to_contain_text(f"replaces their {before[rated]:g} ★")
    assert ratings_of(client, "u7") == before | {rated: 1}
    page.reload()
    with confirming(page, "Take back…", "Take it back"):
        expect(page.locator(".tried")).to_have_count(0)
    assert ratings_of(client, "u7") == before


def test_after_a_slow_or_failed_change_of_user_no_old_card_is_left(open_console, keyless, client, writes):
    page, held = open_console(keyless[1], "#/?rated=r1%3D5"), []
    expect(page.locator(".card")).to_have_count(12)
    page.route(LISTS, lambda route: held.append(route))
    page.get_by_label("User id").fill("u8")
    with page.expect_request(LISTS):
        page.keyboard.press("Enter")
    expect(page.get_by_text("Loading the list…")).to_be_visible()
    expect(page.locator(".card, .tried")).to_have_count(0)
    held.pop().abort()
    expect(page.get_by_role("alert")).to_contain_text(
        "Could not load the list. The server cannot be reached."
    )
    expect(page.locator(".card")).to_have_count(0)
    page.unroute(LISTS)
    button(page, "Try again").click()
    expect_list(page, client, user_id="u8")
    button(page.locator(".card").first, "5 of 5").click()
    button(page, "Show more").click()
    expect(page.locator(".card")).to_have_count(24)
    assert writes == []


def test_every_review_is_listed(open_console, keyless, client):
    events = [{"user_id": "gourmet", "restaurant_id": f"r{number}", "rating": 4} for number in range(1, 131)]
    client.ok("POST", "/v1/feedback", json={"events": events})
    page = open_console(keyless[1], "#/?user=gourmet")
    page.get_by_text("Reviews (130)").click()
    button(page, "Show the other 30").click()
    expect(page.locator(".reviews li")).to_have_count(130)


def test_a_position_on_the_map_with_a_radius_and_a_time_and_the_filter_that_empties_a_list(
    open_console, keyless, client
):
    page = open_console(keyless[1])
    page.get_by_role("application").click()
    page.get_by_label("Within").select_option("2 km")
    page.get_by_label("When").fill("2026-05-01T20:30")
    latitude, longitude = map(float, re.search(r"position=(.*?)%2C([^&]*)", page.url).groups())
    near = {"latitude": latitude, "longitude": longitude, "radius_km": 2}
    (first, *_) = expect_list(page, client, near=near, at="2026-05-01T20:30", open_at="2026-05-01T20:30")
    expect(page.locator(".card").first).to_contain_text(re.compile(r"\d\d:\d\d–.*m away"))
    assert first["distance_km"] <= 2

    page.get_by_label("When").fill("2026-05-01T05:30")
    expect(page.locator(".empty button")).to_have_text([re.compile("Clear “Open at")])
    page.locator(".empty button").click()
    expect_list(page, client, near=near, at="2026-05-01T05:30")


def test_markup_in_names_stays_text_and_twins_are_told_apart(open_console, keyless, client):
    facts = {"name": MARKUP, "categories": [MARKUP], "city": MARKUP, "description": MARKUP}
    for restaurant_id in MARKUP, "twin":
        client.ok("PUT", "/v1/restaurants/-", params={"restaurant_id": restaurant_id}, json=facts)
    page = open_console(keyless[1], f"#/?city={MARKUP}&user={MARKUP}")
    expect(page.locator(".card h3 a")).to_have_text([MARKUP] * 2)
    expect(page.locator(".card .photo")).to_have_count(0)
    expect(page.locator(".card", has_text="id twin")).to_have_count(1)
    page.locator(".card", has_text=f"id {MARKUP}").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    assert page.locator("main script, main img[src=x]").count() == 0
    assert page.evaluate("window.hacked") is None
    for restaurant_id in MARKUP, "twin":
        client.ok("DELETE", "/v1/restaurants/-", params={"restaurant_id": restaurant_id})


def test_the_key_is_asked_for_wherever_it_is_missing_and_searches_and_reports_open(
    open_console, keyed, keys, city
):
    def enter(page, key):
        page.get_by_label("API key").fill(key)
        button(page, "Open").click()

    page = open_console(keyed[1], "#/?q=sushi")
    for key, refusal in ("wrong", "not the key"), (keys["MEGUSTA_READ_KEY"], "MEGUSTA_API_KEY"):
        enter(page, key)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    enter(page, keys["MEGUSTA_API_KEY"])
    expect(page.locator(".card").first).to_contain_text("Sushi")
    expect(page.locator(".card img").first).to_be_visible()
    page.get_by_label("Search by a photo").set_input_files(min(city.glob("photos/r1/*.jpg")))
    expect(page.locator(".card").first).to_contain_text("similarity 1.00")
    page.reload()
    expect(page.locator(".card").first).to_contain_text("similarity 1.00")

    page.evaluate("sessionStorage.setItem('megusta-key', 'the key before it changed')")
    page.get_by_role("link", name="Versions").click()
    enter(page, keys["MEGUSTA_API_KEY"])
    tab = open_console(keyed[1], page.get_by_role("link", name="Report on v1").get_attribute("href"))
    enter(tab, keys["MEGUSTA_API_KEY"])
    expect(tab.get_by_role("heading", level=1)).to_have_text(re.compile("[Ss]hip v1"))
    expect(tab.locator("header")).to_have_css("border-top-width", "6px")


def test_a_restaurants_page_pins_and_closes_it(open_console, own):
    server, client = own
    page = open_console(server, "#/restaurant?id=r9", PHONE)
    expect_names(page, client.ok("GET", "/v1/restaurants/r9/similar?limit=10&preview=true")["items"])
    audience = client.ok("GET", "/v1/restaurants/r9/audience?limit=10")["users"]
    expect(page.get_by_label("Likely new customers").get_by_role("link")).to_have_text(
        [each["user_id"] for each in audience]
    )

    with confirming(page, "Add a rule…", "Add the rule") as dialog:
        dialog.get_by_label("Name").fill("spring/1")
        dialog.get_by_label("Action").select_option("pin")
        dialog.get_by_label("Place in the list").fill("2")
    expect(page.locator(".rules")).to_contain_text("Pins at no. 2")
    assert client.listed(preview=True)[1] == "r9"
    with confirming(page, "Mark as closed…", "Close it"):
        assert "closed" not in client.ok("GET", "/v1/restaurants/r9")
    assert "r9" not in client.listed(preview=True)
    with confirming(page, "Reopen…", "Reopen it"):
        expect(page.get_by_text("It is closed")).to_be_visible()

    page.get_by_role("link", name="Try").click()
    expect(page.locator(".card").nth(1)).to_contain_text("promoted")
    page.get_by_role("link", name="Rules").click()
    with confirming(page, "Delete spring/1", "Delete it"):
        pass
    expect(page.get_by_text("There are no rules.")).to_be_visible()


def test_two_versions_are_compared_and_tested_and_only_real_lists_are_counted(open_console, own):
    server, client = own
    page = open_console(server, "#/compare?user=u1", PHONE)
    for version in "v1", "v2":
        listed = client.recommend(user_id="u1", limit=12, version=version, preview=True)["items"]
        expect_names(page, listed, f"[aria-label='The list of {version}'] a")
    page.get_by_role("link", name="Live").click()
    expect(page.get_by_text("No lists were given")).to_be_visible()

    with confirming(page, "Start a test…", "Start the test") as dialog:
        dialog.get_by_label("Name").fill("retrained")
    replies = {
        f"u{number}": client.ok("POST", "/v1/recommendations", json={"user_id": f"u{number}", "limit": 1})
        for number in range(1, 201)
    }
    orders = [
        {
            "user_id": user,
            "type": "order",
            "request_id": reply["request_id"],
            "restaurant_id": reply["items"][0]["restaurant_id"],
        }
        for user, reply in replies.items()
        if reply["version"] == "v2"
    ]
    client.ok("POST", "/v1/feedback", json={"events": orders})
    button(page, "Refresh").click()
    expect(page.locator(".test")).to_contain_text("v2: better")
    expect(page.locator(".test")).to_contain_text(f"On v2, {len(orders)} of {len(orders)} users converted.")
    expect(page.locator(".test")).to_contain_text("Neither version has had any yet.")  # clicks
    days = client.ok("GET", "/v1/daily-rates?days=3")["items"]
    assert days[0]["lists"] == 0 and sum(day["lists"] for day in days) == 200
    assert sum(day["lists"] * (day["order_rate"] or 0) for day in days) == pytest.approx(len(orders))
    expect(page.locator(".plot", has_text="Order rate")).to_contain_text(
        f"{100 * days[-1]['order_rate']:.3g}%"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    with confirming(page, "Stop…", "Stop it"):
        pass
    assert client.ok("GET", "/v1/ab-tests/retrained")["stopped"]


def test_an_outage_of_postgresql_shows_and_a_failed_save_can_be_tried_again(
    open_console, own, postgresql, eventually
):
    server, client = own
    with postgresql.stopped():
        page = open_console(server, "#/?user=u3&rated=r2%3D1")
        expect(page.locator(".stale")).to_contain_text("The database is out of reach")
        expect(page.locator(".card")).to_have_count(12)
        button(page, "Save as real…").click()
        button(page, "Save 1 review").click()
        expect(page.get_by_role("alert")).to_contain_text("It was not saved")
        live = open_console(server, "#/live")
        expect(live.get_by_role("alert").first).to_contain_text("Could not load the rates")
    eventually(lambda: client.review("after-the-outage", "r1").ok)
    button(page, "Try again").click()
    expect(page.locator(".saved li")).to_have_count(1)
    expect(page.locator(".stale")).to_have_count(0)
    assert ratings_of(client, "u3")["r2"] == 1
    button(live, "Check again").click()
    expect(live.locator(".stale, [role=alert], [aria-busy=true]")).to_have_count(0)


def test_controls_for_facts_that_the_catalogue_lacks_are_hidden(open_console, own, city):
    server, client = own
    restaurants = pd.read_csv(city / "restaurants.csv")
    summary = client.ok("GET", "/v1/catalogue")
    assert summary["centre"] == pytest.approx(
        restaurants[["latitude", "longitude"]].median().tolist(), abs=1e-3
    )
    assert (
        len(summary["points"]) == len(restaurants)
        and not client.ok("GET", "/v1/catalogue?city=Nowhere")["points"]
    )
    page, controls = open_console(server), ("Price", "When", "A map of the restaurants")
    for name in controls:
        expect(page.get_by_label(name)).to_be_visible()
    for restaurant_id in restaurants.restaurant_id:
        client.ok(
            "PATCH",
            f"/v1/restaurants/{restaurant_id}",
            json=dict.fromkeys(["price", "hours", "latitude", "longitude"]),
        )
    page.reload()
    expect(page.get_by_label("Cuisine")).to_be_visible()
    assert [page.get_by_label(name).count() for name in controls] == [0, 0, 0]

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from megusta_recommender.registry.home import Home

MARKUP = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
PATIENCE = 60_000  # milliseconds

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_console(browser):
    """Afterwards it checks that no page failed, broke its policy, or asked anything of another host."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(PATIENCE)

    def open_console(server, width=1280):
        page, own = context.new_page(), (server.url, "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(server.url)
        return page

    yield open_console
    context.close()
    assert faults == []


def expect_list(page, client, **request):
    items = client.recommend(limit=12, **request)["items"]
    expect(page.locator("#list h3")).to_have_text([item["name"] for item in items])
    return items


def choose_user(page, user_id):
    page.get_by_label("User id").fill(user_id)
    page.keyboard.press("Enter")
    expect(page.locator("#list-title")).to_have_text(f"For {user_id}")


def test_a_newcomer_taps_a_restaurant_on_a_phone(open_console, keyless, client):
    page = open_console(keyless[1], width=360)
    tapped = expect_list(page, client)[1]
    page.locator("#list .like").nth(1).click()
    expect_list(page, client, history=[{"restaurant_id": tapped["restaurant_id"], "rating": 5}])
    expect(page.locator("#list")).to_contain_text(f"Like {tapped['name']}, which you gave 5")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_user_rates_by_keyboard_and_the_list_changes(open_console, keyless, client):
    page = open_console(keyless[1])
    choose_user(page, "u7")
    rated = expect_list(page, client, user_id="u7")[0]
    page.locator("#list .card").first.focus()
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#list-note")).to_contain_text(f"Rated {rated['name']} 2 of 5")
    expect(page.locator("#list .card").first).to_be_focused()
    assert rated not in expect_list(page, client, user_id="u7")
    latest = client.ok("GET", "/v1/users/u7")["reviews"][-1]
    assert (latest["restaurant_id"], latest["rating"]) == (rated["restaurant_id"], 2)

    page.get_by_label("Cuisine").select_option("Pizza")
    expect_list(page, client, user_id="u7", categories=["Pizza"])


def test_the_card_that_moves_under_the_pointer_does_not_look_rated(open_console, keyless):
    page = open_console(keyless[1])
    star = page.locator("#list .stars button").nth(4)
    unlit = star.evaluate("star => getComputedStyle(star).color")
    star.click()
    expect(page.locator("#list-note")).to_contain_text("Rated")
    expect(star).to_have_css("color", unlit)
    star.hover(position={"x": 5, "y": 5})
    expect(star).not_to_have_css("color", unlit)


def test_markup_in_names_stays_text(open_console, keyless, client):
    for restaurant_id in MARKUP, "twin":
        client.ok(
            "PUT",
            "/v1/restaurants/-",
            params={"restaurant_id": restaurant_id},
            json={"name": MARKUP, "categories": [MARKUP], "city": MARKUP},
        )
    client.review(MARKUP, MARKUP)
    page = open_console(keyless[1])
    expect(page.locator("#list .card")).to_have_count(12)
    page.get_by_label("City").evaluate(
        "(select, city) => select.add(new Option(city, city, true, true))", MARKUP
    )
    choose_user(page, MARKUP)
    expect(page.locator("#list h3")).to_have_text([MARKUP])
    expect(page.locator("#list .facts")).to_contain_text(MARKUP)
    expect(page.locator("#reviews li")).to_contain_text(MARKUP)
    assert page.locator("main script, main img[src=x]").count() == 0
    assert page.evaluate("window.hacked") is None
    for restaurant_id in MARKUP, "twin":
        client.ok("DELETE", "/v1/restaurants/-", params={"restaurant_id": restaurant_id})


def test_with_a_key_it_asks_for_it_and_then_shows_photos_and_reports(open_console, keyed, keys, city):
    home, server = keyed
    with Home(home).new_version() as folder:
        shutil.copytree(Home(home).folder("v1"), folder, dirs_exist_ok=True)
        (folder / "report.html").write_text("<style>h1 { color: rgb(1, 2, 3) }</style><h1>The report</h1>")
    page = open_console(server)
    for key, refusal in ("wrong", "not the key"), (keys["MEGUSTA_READ_KEY"], "MEGUSTA_API_KEY"):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    page.get_by_label("API key").fill(keys["MEGUSTA_API_KEY"])
    page.keyboard.press("Enter")
    expect(page.locator("#list img").first).to_be_visible()

    photo = min(city.glob("photos/r1/*.jpg"))
    page.get_by_role("link", name="Search").click()
    page.get_by_label("In words").fill("sushi")
    page.keyboard.press("Enter")
    expect(page.locator("#matches .card").first).to_contain_text("Sushi")
    page.locator("#drop input").set_input_files(photo)
    expect(page.locator("#matches .card").first).to_contain_text("similarity 1.00")

    page.get_by_role("link", name="Versions").click()
    expect(page.locator("#version-list .state")).to_have_text(["staged", "current"])
    page.get_by_role("link", name="Report on v2").click()
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_css("color", "rgb(1, 2, 3)")

"""The feed and its monitoring, on a real server."""

import re
import subprocess
from pathlib import Path

from tests.service.test_operations import sample

ALERTS = Path(__file__).parents[2] / "docs" / "alerts.yml"


def test_the_read_key_pages_across_workers(keyed, keys, client_of_each_worker):
    clients = client_of_each_worker(keyed[1], keys["MEGUSTA_READ_KEY"])
    body, seen = {"user_id": "u3", "limit": 25}, []
    whole = clients[0].listed(user_id="u3", limit=1000)
    while body.get("cursor", "") is not None:
        page = clients[len(seen) % 2].ok("POST", "/v1/recommendations", json=body)
        seen, body["cursor"] = seen + [item["restaurant_id"] for item in page["items"]], page["next"]
    assert seen == whole
    first = clients[0].ok("GET", "/v1/restaurants/r1/similar?exclude_categories=Pizza,Sushi&preview=true")
    clients[1].ok("GET", f"/v1/restaurants/r1/similar?exclude_categories=Pizza,Sushi&cursor={first['next']}")
    assert "cursor" in clients[1].refused(400, "GET", f"/v1/restaurants/r2/similar?cursor={first['next']}")


def test_the_metrics_have_all_that_the_alert_rules_read(client, eventually, program):
    reply = client.ok("POST", "/v1/recommendations", json={"user_id": "monitored"})
    click = {"user_id": "monitored", "restaurant_id": reply["items"][0]["restaurant_id"], "type": "click"}
    client.ok("POST", "/v1/feedback", json={"events": [click | {"request_id": reply["request_id"]}]})
    eventually(lambda: sample(client, "megusta_click_rate") > 0)
    assert sample(client, "megusta_coverage") > 0 and sample(client, "megusta_model_age_seconds") > 0
    exposed = client.get("/metrics").text
    assert set(re.findall(r"megusta_\w+", ALERTS.read_text())) <= set(
        re.findall(r"(?m)^megusta_\w+", exposed)
    )
    subprocess.run([program("promtool"), "check", "rules", ALERTS], check=True)
    subprocess.run([program("promtool"), "check", "metrics"], input=exposed, text=True, check=True)

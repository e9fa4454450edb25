def test_a_patch_changes_only_the_fields_sent(client):
    path = "/v1/restaurants/patched"
    assert "patched" in client.refused(404, "PATCH", path, json={"closed": True})
    put = client.ok("PUT", path, json={"name": "Nova", "price": 2, "timezone": "europe/madrid"})
    assert put["timezone"] == "Europe/Madrid" and client.listed(among=["patched"]) == ["patched"]

    patched = client.ok("PATCH", path, json={"closed": True, "price": None})
    del put["price"]
    assert patched == client.ok("GET", path) == put | {"closed": True}
    assert client.listed(among=["patched"]) == []
    assert client.ok("PUT", path, json=patched) == patched
    assert "timezone" in client.refused(400, "PATCH", path, json={"timezone": "Madrid"})


def test_a_restaurant_has_an_address_a_description_and_a_delivery_radius(client):
    path, fields = "/v1/restaurants/delivering", {"address": "Rúa Nova 1", "description": "Octopus."}
    assert fields.items() < client.ok("PUT", path, json=fields).items()
    patched = client.ok("PATCH", path, json={"delivery_radius_km": 2.5, "description": None})
    assert (patched["address"], patched["delivery_radius_km"]) == ("Rúa Nova 1", 2.5)
    assert "description" not in patched
    assert "delivery_radius_km" in client.refused(400, "PATCH", path, json={"delivery_radius_km": 0})

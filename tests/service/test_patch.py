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

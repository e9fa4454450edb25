"""A client that openapi-typescript generates with its default options compiles, and calls a real server."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

RUN = """
import { readFileSync } from "node:fs";
import { call } from "./client.js";
const photo = new Blob([readFileSync("photo.jpg")], { type: "image/jpeg" });
console.log(JSON.stringify(await call(process.argv[2], process.argv[3], photo)));
"""


@pytest.mark.slow
def test_a_generated_client_compiles_and_calls_the_service(keyed, keys, connect, program, picture, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (_, server), key = keyed, keys["MEGUSTA_API_KEY"]
    folder = shutil.copytree(Path(__file__).with_name("typescript"), tmp_path / "client")
    with connect(server, key) as client:
        (folder / "openapi.json").write_text(json.dumps(client.ok("GET", "/openapi.json")))
    (folder / "photo.jpg").write_bytes(picture(41))
    (folder / "run.js").write_text(RUN)
    run(program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    run("node_modules/.bin/openapi-typescript", "openapi.json", "--output", "schema.ts")
    run("node_modules/.bin/tsc")
    assert json.loads(run(program("node"), "run.js", server.url, key)) == {
        "name": "Tipado",
        "fatigue": True,
        "stranger": [False, 10],
        "pages": [True, 6],
        "scored": ["r2", "r3"],
        "rule": ["pin", "r7", True],
        "found": [["typescript"], ["typescript"]],
        "thumbnail": "image/jpeg",
        "refused": 400,
        "stale": "undefined",
    }

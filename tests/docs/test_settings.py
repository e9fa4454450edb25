"""docs/settings.md names every setting, with its true default."""

import json
import re
import tomllib

import msgspec

from megusta_recommender.data.options import ReadOptions
from megusta_recommender.schemas.controls import FeedSettings
from megusta_training.settings import PRESETS, Settings
from tests.docs.manual import COMMANDS, PAGES, ROOT, blocks, flags_of

# Each variable's default and flag. A default that is not in backticks is none, or is said in words.
VARIABLES = {
    name: (default, flag)
    for name, default, flag in re.findall(
        r"(?m)^\| `([A-Z_]+)` \| (?:`(.*?)`|[^|`]*?) ?\| (?:`(--[a-z-]+))?", PAGES["docs/settings.md"]
    )
}


def flattened(table, prefix=""):
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def test_every_setting_of_training():
    shown = tomllib.loads(blocks("docs/settings.md", "toml")[0])
    assert dict(flattened(shown)) == dict(flattened(json.loads(msgspec.json.encode(Settings()))))


def test_every_option_of_reading():
    rows = re.findall(r"(?m)^\| `(--[a-z-]+)[^|]*\| `(\w+ = .*?)` \|", PAGES["docs/data.md"])
    examples = tomllib.loads("\n".join(setting for _, setting in rows))
    assert set(examples) == set(ReadOptions.__struct_fields__)
    assert msgspec.convert(examples, ReadOptions) != ReadOptions()
    assert {flag for flag, _ in rows} <= flags_of("train")


def test_every_setting_of_the_feed():
    (text,) = blocks("docs/settings.md", "json")
    assert json.loads(text) == msgspec.to_builtins(FeedSettings())


def test_what_each_preset_changes():
    for name in PRESETS.keys() - {"default"}:
        (text,) = re.findall(
            rf"(?s)`--preset {name}` starts from.*?```toml\n(.*?)```", PAGES["docs/settings.md"]
        )
        assert tomllib.loads(text) == PRESETS[name]


def test_every_variable():
    sources = [*ROOT.glob("megusta/**/*.py"), *ROOT.glob("*/megusta_*/**/*.py")]
    read = {name for file in sources for name in re.findall(r"MEGUSTA_[A-Z_]+", file.read_text())}
    assert {name for name in VARIABLES if name.startswith("MEGUSTA_")} == read
    for file in "Dockerfile", "compose.yaml":
        assert set(re.findall(r"MEGUSTA_[A-Z_]+", (ROOT / file).read_text())) <= read


def test_the_flags_that_have_variables():
    options = [one for command in COMMANDS.values() for one in command.params if one.envvar]
    assert {name for name, (_, flag) in VARIABLES.items() if flag} == {one.envvar for one in options}
    for option in options:
        default, flag = VARIABLES[option.envvar]
        assert flag in option.opts
        if option.name != "workers":  # which depends on the machine
            assert default == ("" if option.default is None else str(option.default).lower())

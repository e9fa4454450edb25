"""docs/settings.md names every setting, with its true default."""

import re
import tomllib

import msgspec

from megusta_training.settings import PRESETS, Settings
from tests.docs.manual import COMMANDS, PAGES, ROOT, flags_of

# Each row's name, default and flag. A default that is not in backticks is none, or is said in words.
ROWS = re.findall(r"(?m)^\| `(\S+)` \| (?:`(.*?)`|[^|`]*?) ?\| (?:`(--[a-z-]+))?", PAGES["docs/settings.md"])
VARIABLES = {name: (default, flag) for name, default, flag in ROWS if name.isupper()}


def flattened(table, prefix=""):
    for name, value in (table if isinstance(table, dict) else msgspec.structs.asdict(table)).items():
        if isinstance(value, msgspec.Struct) or (isinstance(value, dict) and value):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, list(value) if isinstance(value, tuple) else value


def test_every_setting_of_training():
    rows = [row for row in ROWS if row[0] not in VARIABLES]
    defaults = {name: tomllib.loads(f"value = {text}")["value"] if text else None for name, text, _ in rows}
    assert defaults == dict(flattened(Settings()))
    assert {flag for _, _, flag in rows if flag} <= flags_of("train")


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

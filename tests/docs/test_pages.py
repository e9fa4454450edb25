"""What the pages name is there: commands, flags, files and headings."""

import ast
import inspect
import json
import re
import shlex
import tomllib

import pytest
import typer

import megusta
from megusta_training.experiments.grid import Grid
from megusta_training.settings import Settings
from tests.docs.manual import COMMANDS, PAGES, ROOT, blocks, flags_of, megusta_lines, prose

DOCKERFILE_LINES = [
    shlex.join(json.loads(command))
    for command in re.findall(r"(?m)^CMD (.*)", (ROOT / "Dockerfile").read_text())
]
LINES = sorted({line for page in PAGES for line in megusta_lines(page)})


def parse(line):
    """With every optional part given. Values are not checked, since most are placeholders."""
    name, *words = shlex.split(re.sub(r"[][]|\.\.\.|…| \| ", " ", line))
    command = COMMANDS[name]
    context = typer.Context(command)
    given, left_over, _ = command.make_parser(context).parse_args(words)
    assert left_over == []
    needed = {one.name for one in command.params if one.required and not one.envvar}
    assert {name for name in needed if not isinstance(given.get(name), str | list | tuple)} == set()


@pytest.mark.parametrize("line", LINES + DOCKERFILE_LINES)
def test_a_command_line_parses(line):
    parse(line)


@pytest.mark.parametrize("line", ["train", "train DATA MORE", "train DATA --sed 1", "train DATA --seed"])
def test_a_wrong_one_would_not(line):
    with pytest.raises(Exception, match=r"assert|No such option|requires an argument"):
        parse(line)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_calls_in_python_fit_their_functions(page):
    for node in ast.walk(ast.parse("".join(blocks(page, "python")))):
        match node:
            case ast.Call(ast.Attribute(ast.Name("megusta"), name), given, named):
                inspect.signature(getattr(megusta, name)).bind(*given, **{one.arg: one for one in named})


def test_every_command_is_shown():
    assert set(COMMANDS) - {line.split()[0] for line in LINES} == set()


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_in_the_text_exist(page):
    for name, rest in re.findall(r"`megusta ([a-z-]+)([^`]*)`", prose(page)):
        assert set(re.findall(r"--[a-z-]+", rest)) <= {*flags_of(name), "--help"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(str(target.relative_to(ROOT))))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if f"]({page})" not in PAGES["README.md"]} == {"README.md"}


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=len)
def test_a_settings_file_loads(text):
    content = tomllib.loads(text)
    if "stages" in content:
        Grid.read(content)
    else:
        Settings.read(None, **content)


def test_the_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("megusta/**/*.py"), *ROOT.glob("*/megusta_*/**/*.py"), ROOT / "compose.yaml"]
    assert {page for file in sources for page in re.findall(r"docs/[\w-]+\.md", file.read_text())} <= set(
        PAGES
    )

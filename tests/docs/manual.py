"""The manual as its tests read it, and the command line's own parsers."""

import importlib
import pkgutil
import re
import shlex
import subprocess
from pathlib import Path

import typer

import megusta.commands

ROOT = Path(__file__).parents[2]
PAGES = {
    str(file.relative_to(ROOT)): file.read_text()
    for file in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.iter_modules(megusta.commands.__path__, "megusta.commands.")
]
COMMANDS = {
    name: command
    for module in MODULES
    if hasattr(module, "app")
    for name, command in typer.main.get_group(module.app).commands.items()
}


def blocks(page, language):
    return [text for named, text in FENCED.findall(PAGES[page]) if named == language]


def prose(page):
    return FENCED.sub("", PAGES[page])


def shell_lines(page):
    """Without their comments, and without the variables that are set before a command."""
    text = "".join(blocks(page, "")).replace("\\\n", "")
    text = re.sub(r"(?m)^([A-Z_]+=(\$\(.*?\)|\S*) )*(\S*bin/)?|\s+# .*", "", text)
    return [line.strip() for line in text.splitlines()]


def megusta_lines(page):
    """The arguments of each call, be it direct or through make. Optional parts keep their brackets."""
    for line in shell_lines(page):
        if line.startswith("make "):
            yield from re.findall(r"(?m)^\.venv/bin/megusta (.*)", dry_run(line))
        elif line.startswith("megusta "):
            yield line.removeprefix("megusta ")


def dry_run(line):
    """What make would run. It fails for a target that is not there."""
    make, *arguments = shlex.split(line)
    command = ["env", "-u", "MAKEFLAGS", "-u", "ARGS", make, "--dry-run", *arguments]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def flags_of(name):
    return {
        flag for parameter in COMMANDS[name].params for flag in (*parameter.opts, *parameter.secondary_opts)
    }

"""Builds the command line from `commands/`, and is the one place where errors become messages."""

import atexit
import gc
import importlib
import logging
import pkgutil
import sys

import megusta.commands
from megusta_common.errors import FULL_INSTALL, MegustaError
from megusta_common.progress import console, log


class ConsoleHandler(logging.Handler):
    """Prints through the progress bars' console, so that a line never tears a bar."""

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        console().print(
            self.format(record), style=style, markup=False, highlight=False, emoji=False, soft_wrap=True
        )


def main() -> None:
    gc.set_threshold(50_000)  # at the usual 700, a quarter of the time of importing Keras goes on collecting
    atexit.register(gc.freeze)  # or the exit would walk every library's objects, to collect nothing
    import typer  # here, as each serving worker imports this module too

    app = typer.Typer(
        help=megusta.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for module in pkgutil.iter_modules(megusta.commands.__path__):
        if commands := getattr(importlib.import_module(f"megusta.commands.{module.name}"), "app", None):
            app.add_typer(commands)
    log.addHandler(ConsoleHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except (MegustaError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        log.error("Error: This needs %s, which is not installed. %s", error.name, FULL_INSTALL)
        sys.exit(1)

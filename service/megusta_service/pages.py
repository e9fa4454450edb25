"""Loads the console's files, each with the content security policy that a browser must apply to it."""

from pathlib import Path
from typing import NamedTuple

from megusta_service.routing import Media

_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_OWN_SCRIPTS = "script-src 'self'; connect-src 'self'"

REPORT_POLICY = f"sandbox; style-src 'unsafe-inline'; img-src data:; {_NOTHING_ELSE}"
# Trusted types make the browser refuse to turn any text into markup.
_CONSOLE_POLICY = (
    f"{_OWN_SCRIPTS}; style-src 'self'; img-src 'self' blob:; {_NOTHING_ELSE}; "
    "require-trusted-types-for 'script'"
)
# A link cannot carry the key, so this page fetches a report and shows it in its own place.
_REPORT_VIEWER_POLICY = f"{_OWN_SCRIPTS}; style-src 'self' 'unsafe-inline'; img-src data:; {_NOTHING_ELSE}"

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Page(NamedTuple):
    content: bytes
    media: Media


def console_pages() -> dict[str, Page]:
    """Returns the console's files by the path that each is served at."""
    pages, folder = {}, Path(__file__).with_name("console")
    for suffix, content_type in _TYPES.items():
        for file in folder.rglob(f"*{suffix}"):
            policy = _REPORT_VIEWER_POLICY if file.name == "report.html" else _CONSOLE_POLICY
            media = Media(f"{content_type}; charset=utf-8", {"Content-Security-Policy": policy})
            path = "/" if file.name == "index.html" else f"/console/{file.relative_to(folder).as_posix()}"
            pages[path] = Page(file.read_bytes(), media)
    return pages

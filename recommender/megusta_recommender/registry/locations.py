"""Opens a HOME by what the user calls it: a folder, or the URL of a bucket."""

import hashlib
import os
import re
from pathlib import Path

from megusta_common.errors import MegustaError, StoreUnreachable
from megusta_common.files import cache_folder
from megusta_common.progress import log
from megusta_recommender.registry.home import Home

_BUCKET = re.compile(r"s3:/+(.*)", re.IGNORECASE | re.DOTALL)  # a `Path` keeps only one of the slashes
_BUCKET_AND_PREFIX = re.compile(r"[\w.-]{3,255}(/[^\x00-\x1f?#@]+)?", re.ASCII)


def bucket_url(location: str | Path) -> str | None:
    """Returns the location as s3://BUCKET/PREFIX, or None if it is a folder."""
    if not (match := _BUCKET.fullmatch(str(location))):
        if scheme := re.match(r"([a-zA-Z][a-zA-Z0-9]+)://", str(location)):
            raise MegustaError(f"HOME is a folder or s3://BUCKET/PREFIX, and cannot be a {scheme[1]}:// URL.")
        return None
    if not _BUCKET_AND_PREFIX.fullmatch(name := "/".join(filter(None, match[1].split("/")))):
        raise MegustaError(  # it does not quote the URL, which may hold a key
            "A bucket must be given as s3://BUCKET/PREFIX. Its endpoint and credentials go in "
            "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return f"s3://{name}"


def local_folder(location: str | Path) -> Path:
    """Returns HOME's folder on this machine, which for a bucket is its cache."""
    if not (url := bucket_url(location)):
        return Path(location)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    return cache_folder() / "buckets" / hashlib.sha256(f"{endpoint} {url}".encode()).hexdigest()[:16]


def open_home(
    location: str | Path, database: str | None = None, *, or_cached: bool = False, versions: bool = True
) -> Home:
    """Opens a HOME, and brings a bucket's cache up to date, or without `versions` only its records.

    With `or_cached`, a cache that can serve will do while its bucket is out of reach.
    """
    if not (url := bucket_url(location)):
        return Home(Path(location), database)
    try:
        from megusta_recommender.registry.s3.home import BucketHome
    except ImportError:
        raise MegustaError("A HOME in a bucket needs boto3: pip install boto3") from None
    home = BucketHome(url, local_folder(url), database)
    try:
        home.refresh(versions)
    except StoreUnreachable as error:
        if not (or_cached and home.pointer.exists()):
            raise
        log.warning("%s Its cache is used meanwhile.", error)
    return home

"""Reads and writes the objects under one prefix of a bucket, and words what goes wrong."""

import hashlib
import re
import shutil
from base64 import b64encode
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import boto3
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore import exceptions
from botocore.config import Config

from megusta_common.errors import StoreUnavailable, StoreUnreachable
from megusta_common.progress import log

THREADS = 16  # objects in transfer at once
DELETED_AT_ONCE = 1000  # the most that S3 takes
PROBE = "probe"
UNVERSIONED = "null"
# A killed upload in parts leaves them where no listing shows them, so only files past S3's limit go in parts.
_TRANSFER = TransferConfig(multipart_threshold=5 * 10**9, preferred_transfer_client="classic")
_DENIED = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list, get, put and delete."
_ADVICE = {400: "Check AWS_DEFAULT_REGION and the credentials.", 403: _DENIED, 404: "Create the bucket."}
_BROKEN_OFF = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)


class Object(NamedTuple):
    content: bytes
    etag: str


class Overtaken(Exception):
    """Another process wrote the object after it was read."""


class Bucket:
    """One prefix of a bucket. The endpoint and the credentials are wherever the AWS tools find them.

    Small objects fail within seconds, as a request may be waiting. Files and bulk work are patient.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._name, _, self._prefix = f"{url.removeprefix('s3://')}/".partition("/")
        self.outage = ""  # why the last poll failed, in a process that polls
        try:
            session = boto3.Session()
            self._quick, self._deleting, self._patient = (
                session.client("s3", config=_config(seconds, attempts))
                for seconds, attempts in ((2, 2), (10, 2), (30, 9))
            )
        except (exceptions.BotoCoreError, ValueError) as error:  # its text may quote a URL or a key
            raise StoreUnavailable(
                f"The settings for {url} are wrong ({type(error).__name__}). Check the AWS_ variables."
            ) from None
        self._deleting.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)

    def require_reachable(self) -> None:
        """Fails at once in an outage, so that no request is left waiting."""
        if outage := self.outage:
            raise StoreUnreachable(outage)

    def get(self, key: str, known: Object | None = None, patient: bool = False) -> Object | None:
        """Returns an object, or None if there is none. One that is still `known` is not sent again."""
        client = self._patient if patient else self._quick
        unless: dict[str, Any] = {"IfNoneMatch": known.etag} if known else {}
        with self._worded():
            try:
                reply = client.get_object(Bucket=self._name, Key=self._prefix + key, **unless)
            except exceptions.ClientError as error:
                if _status(error) == 304:
                    return known
                if _code(error) == "NoSuchKey":
                    return None
                raise
            content = reply["Body"].read()
        # One that was copied in by hand has no checksum.
        metadata = {name.lower(): value for name, value in reply["Metadata"].items()}
        if metadata.get("sha256") not in (None, _checksum(content)):
            raise StoreUnavailable(f"{self.url}/{key} does not match its checksum. Delete it, and restore.")
        return Object(content, reply["ETag"])

    def put(self, key: str, content: bytes, patient: bool = False) -> str:
        """Writes an object, and returns its version's id, which is `UNVERSIONED` unless versioning is on."""
        with self._worded():
            reply = (self._patient if patient else self._quick).put_object(**self._arguments(key, content))
        return reply.get("VersionId", UNVERSIONED)

    def replace(self, key: str, old: Object | None, content: bytes) -> None:
        """Writes an object if it is still `old`, or with None still missing, and else raises `Overtaken`."""
        condition: dict[str, Any] = {"IfMatch": old.etag} if old else {"IfNoneMatch": "*"}
        with self._worded():
            try:
                self._patient.put_object(**self._arguments(key, content), **condition)
            except exceptions.ClientError as error:
                if _status(error) not in (409, 412) and _code(error) != "NoSuchKey":
                    raise
                # A write whose reply was lost is sent again, and then fails on its own result.
                if not (found := self.get(key)) or found.content != content:
                    raise Overtaken from None

    def probe(self) -> None:
        """Refuses a server that ignores the conditions of `replace`, and warns if versioning is on."""
        version_id = self.put(PROBE, b"first")  # reading the bucket's settings would take one more permission
        try:
            self.replace(PROBE, Object(b"", f'"{"0" * 32}"'), b"second")
        except Overtaken:
            if version_id != UNVERSIONED:
                log.warning(
                    "The bucket of %s keeps old versions of its objects, which no erasure reaches. "
                    "Turn its versioning off, or make old versions expire.",
                    self.url,
                )
            return
        finally:
            self.delete([PROBE])
        raise StoreUnavailable(f"The server of {self.url} ignores If-Match, so changes could be lost there.")

    def is_empty(self) -> bool:
        with self._worded():
            found = self._quick.list_objects_v2(Bucket=self._name, Prefix=self._prefix, MaxKeys=3)
        # A web console makes an object for a new folder.
        return {each["Key"] for each in found.get("Contents", ())} <= {self._prefix, self._prefix + PROBE}

    def upload(self, key: str, file: Path) -> None:
        with self._worded(), create_transfer_manager(self._patient, _TRANSFER) as transfers:
            transfers.upload(str(file), self._name, self._prefix + key).result()

    def download(self, key: str, file: Path) -> None:
        """Writes an object into a file, or writes nothing if there is no such object."""
        with self._worded():
            try:
                reply = self._patient.get_object(Bucket=self._name, Key=self._prefix + key)
            except exceptions.ClientError as error:
                if _code(error) == "NoSuchKey":
                    return
                raise
            with file.open("wb") as copy:
                shutil.copyfileobj(reply["Body"], copy, 1 << 20)

    def delete(self, keys: Collection[str]) -> None:
        objects: list[Any] = [{"Key": self._prefix + key} for key in keys]
        for start in range(0, len(objects), DELETED_AT_ONCE):
            batch = objects[start : start + DELETED_AT_ONCE]
            with self._worded():
                reply = self._deleting.delete_objects(
                    Bucket=self._name, Delete={"Objects": batch, "Quiet": True}
                )
            if refused := reply.get("Errors"):
                raise StoreUnavailable(f"The bucket {self.url} answered {refused[0].get('Code')}. {_DENIED}")

    def digests(self, folder: str, suffix: str = "") -> set[str]:
        """Returns the digests that name objects in a folder. Whatever else is there is not ours."""
        prefix = f"{self._prefix}{folder}/"
        pattern = re.compile(f"{re.escape(prefix)}([0-9a-f]{{64}}){re.escape(suffix)}")
        with self._worded():
            pages = self._patient.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            keys = (each["Key"] for page in pages for each in page.get("Contents", ()))
            return {match[1] for match in map(pattern.fullmatch, keys) if match}

    def _arguments(self, key: str, content: bytes) -> dict[str, Any]:
        metadata = {"sha256": _checksum(content)}
        return {"Bucket": self._name, "Key": self._prefix + key, "Body": content, "Metadata": metadata}

    @contextmanager
    def _worded(self) -> Iterator[None]:
        """Gives only the kind of a failure, as the library's and the server's texts may quote a key."""
        try:
            yield
        except exceptions.ClientError as error:
            kind = StoreUnreachable if _status(error) >= 500 or _status(error) == 429 else StoreUnavailable
            advice = _ADVICE.get(_status(error), "")
            raise kind(f"The bucket {self.url} answered {_code(error)}. {advice}".strip()) from None
        except _BROKEN_OFF as error:
            raise StoreUnreachable(
                f"The bucket {self.url} is out of reach ({type(error).__name__})."
            ) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise StoreUnavailable(
                f"The bucket {self.url} cannot be used ({type(error).__name__}). {_DENIED}"
            ) from None


def _config(seconds: float, attempts: int) -> Config:
    return Config(
        connect_timeout=seconds,
        read_timeout=seconds,
        retries={"mode": "standard", "total_max_attempts": attempts},
        max_pool_connections=2 * THREADS,
    )


def _add_md5(request: Any, **_: object) -> None:
    """Adds the checksum that many servers still demand of a deletion, and that boto3 no longer sends."""
    del request.headers["Content-MD5"]
    request.headers["Content-MD5"] = b64encode(
        hashlib.md5(request.body, usedforsecurity=False).digest()
    ).decode()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _status(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)


def _code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")

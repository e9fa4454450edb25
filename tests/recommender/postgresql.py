"""A real PostgreSQL on loopback, for the tests to start, stop and freeze."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

PASSWORD = "s3cret-word"
AS_ANOTHER = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root


class PostgreSQL:
    def __init__(self, initdb, folder):
        self.folder, self._program = folder / "data", Path(initdb).resolve().with_name("postgres")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        for path in (folder, folder / "password") if AS_ANOTHER else ():
            shutil.chown(path, **AS_ANOTHER)
        flags = [
            "--username=owner",
            "--auth=md5",
            "--pwfile=password",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        subprocess.run(
            [initdb, *flags, self.folder], cwd=folder, check=True, capture_output=True, **AS_ANOTHER
        )

    def url(self, name="postgres", user="owner"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def run(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def emptied(self, name):
        """The URL of a database with no store. Each is used again, as one takes hundreds of files."""
        with suppress(psycopg.errors.DuplicateDatabase):
            self.run(f"CREATE DATABASE {name}")
        self.run("DROP SCHEMA IF EXISTS megusta CASCADE", self.url(name))
        return self.url(name)

    def start(self):
        settings = [
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--shared_buffers=16MB",
        ]
        command = [self._program, "-D", self.folder, f"--port={self.port}", *settings]
        self._process = psutil.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL, **AS_ANOTHER)
        while self._process.poll() is None:
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError("PostgreSQL did not start")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing comes back on them."""
        self._process.suspend()
        children = self._process.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in *children, self._process:
                with suppress(psutil.NoSuchProcess):
                    process.resume()


@pytest.fixture(scope="session")
def postgresql(program):
    initdb = program("initdb", also_in="/usr/lib/postgresql/*/bin")
    with tempfile.TemporaryDirectory(prefix="megusta-postgresql-") as folder:  # pytest's are closed to others
        server = PostgreSQL(initdb, Path(folder))
        server.start()
        yield server
        server.stop()

import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from megusta_common import packs
from megusta_common.packs import Pack, PackWriter


def name(number):
    return sha256(str(number).encode()).hexdigest()


def content(number, length=3000):
    """Any 16 bytes of it hold its mark."""
    return (mark(number) * (length // 8 + 1))[:length]


def mark(number):
    return b"<%06d>" % number


def held(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def in_a_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def die_at(monkeypatch, statement, count):
    """Kills this process as it begins that statement for the `count`th time."""
    connect, seen = sqlite3.connect, []

    def trace(sql):
        seen.extend([sql] if sql.startswith(statement) else [])
        if len(seen) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(trace)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)


@pytest.mark.parametrize("page_bytes", [512, 4096])
def test_it_acts_as_a_dictionary_and_keeps_no_byte_of_what_is_removed(tmp_path, page_bytes):
    rng, pack, kept, removed = random.Random(0), Pack(tmp_path, page_bytes), {}, set()
    numbers = (number for number in range(10**6) if name(number)[0] == "a")  # one file, so its trees are deep
    for _ in range(12):
        new = {number: content(number, rng.randrange(16, 9000)) for number in map(next, [numbers] * 100)}
        pack.put({name(number): each for number, each in new.items()})
        kept |= new
        gone = rng.sample(sorted(kept), len(kept) // 3)
        pack.remove(map(name, gone))
        removed.update(gone)
        kept = {number: each for number, each in kept.items() if number not in removed}
    assert {digest: pack.get(digest) for digest in pack.digests()} == {name(n): c for n, c in kept.items()}
    assert not any(pack.has(name(number)) or pack.get(name(number)) for number in removed)
    on_disk = held(tmp_path)
    assert not [number for number in removed if mark(number) in on_disk]
    pack.scrub()
    on_disk = held(tmp_path)
    assert not [number for number in removed if bytes.fromhex(name(number)) in on_disk]
    assert all(mark(number) in on_disk and pack.has(name(number)) for number in kept)
    pack.remove(map(name, kept))
    assert len(held(tmp_path)) <= 6 * page_bytes


def test_processes_and_threads_write_at_once_into_a_few_files(tmp_path):
    def write(numbers):
        pack = Pack(tmp_path / "pack")

        def one(number):
            pack.put({name(number): content(number), name(-1): content(1)})
            assert pack.get(name(number)) == content(number)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(one, numbers))

    for process in [in_a_process(write, range(start, 90, 3)) for start in range(3)]:
        process.join()
        assert process.exitcode == 0
    assert sorted(Pack(tmp_path / "pack").digests()) == sorted(map(name, range(-1, 90)))
    assert len(list((tmp_path / "pack").iterdir())) <= 16


def test_a_killed_run_keeps_what_it_wrote(tmp_path, monkeypatch):
    def run():
        monkeypatch.setattr(packs, "WRITTEN_AT_ONCE", 1)
        die_at(monkeypatch, "COMMIT", 21)
        with PackWriter(Pack(tmp_path)) as writer:
            for number in range(30):
                # The last is too large for SQLite's memory, and so reaches the file before its commit.
                writer.add(name(number), content(number, 3000 if number < 20 else 5_000_000))

    (process := in_a_process(run)).join()
    assert process.exitcode == -signal.SIGKILL and mark(20) in held(tmp_path)
    pack = Pack(tmp_path)
    assert [pack.get(name(number)) for number in range(21)] == [*map(content, range(20)), None]
    assert mark(20) not in held(tmp_path)


@pytest.mark.parametrize("statement", ["CREATE", "COMMIT"])
def test_files_are_taken_in_whole_even_after_a_kill(tmp_path, monkeypatch, statement):
    for number in range(20):
        (folder := tmp_path / name(number)[:2]).mkdir(exist_ok=True)
        (folder / f"{name(number)}.jpg").write_bytes(content(number))
    (folder / f"{name(99)}.jpg.0a0a0a0a.draft").write_bytes(content(99))

    def run():
        die_at(monkeypatch, statement, 9)
        Pack(tmp_path).take_in_files()

    (process := in_a_process(run)).join()
    assert process.exitcode == -signal.SIGKILL and 0 < len(list(Pack(tmp_path).digests())) < 20
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Pack.take_in_files, [Pack(tmp_path), pack := Pack(tmp_path)]))
    assert {each: pack.get(each) for each in pack.digests()} == {name(n): content(n) for n in range(20)}
    assert mark(99) not in held(tmp_path)


def test_a_reader_follows_other_writers_and_a_replaced_folder(tmp_path):
    reader, writer = Pack(tmp_path / "pack"), Pack(tmp_path / "pack")
    assert reader.get(name(1)) is None and not (tmp_path / "pack").exists()
    for each in b"first", b"second":
        writer.put({name(1): each})
        assert reader.get(name(1)) == each
    shutil.rmtree(tmp_path / "pack")
    writer.put({name(1): b"third"})
    assert reader.get(name(1)) == b"third"


def test_a_damaged_file_is_named(tmp_path):
    (pack := Pack(tmp_path)).put({name(1): content(1)})
    (file,) = tmp_path.iterdir()
    file.write_bytes(content(2))
    with pytest.raises(OSError, match=f"{file.name} is damaged"):
        pack.remove([name(1)])
    file.unlink()
    pack.put({name(1): content(1)})
    assert pack.get(name(1)) == content(1)

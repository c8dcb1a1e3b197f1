"""A damaged cache entry is a miss, and is built again."""

import contextlib
import hashlib
import os
import pickle
import struct
from pathlib import Path
from unittest import mock

import pytest

import fuzzing
import handrail as hr
import loading
from handrail import _native
from handrail._call import opening
from handrail._compile import builder, cache
from handrail._compile.headers import reader
from handrail._compile.source import stamps

CODE = "struct pair { int a; long b; };\nlong value(struct pair p) { return p.a * p.b; }\n"
HEADER = "#define VALUE 7\nstruct unused { int a; };\ndouble cbrt(double x);\n"
TRAILER = struct.Struct("<3Q")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HANDRAIL_CACHE_MB", raising=False)
    (tmp_path / "a.c").write_text(CODE)
    (tmp_path / "a.h").write_text(HEADER)
    return tmp_path / "cache"


def replace(path, content):
    """By a new file, since this process may have the old one mapped."""
    path.unlink()
    path.write_bytes(content)


def stored(key, payload):
    assert _native.cache_put(key, payload)
    assert _native.cache_get(key) == payload
    return Path(_native.cache_path(key))


def split(entry):
    """The payload and the key."""
    payload_size, key_size, _ = TRAILER.unpack(entry[-TRAILER.size :])
    return entry[:payload_size], entry[payload_size : payload_size + key_size]


def test_an_entry_is_compared_without_being_read_whole():
    payload = os.urandom(40_000)
    assert not _native.cache_holds(b"key", payload)
    path = stored(b"key", payload)
    entry = path.read_bytes()
    assert _native.cache_holds(b"key", payload)
    assert not _native.cache_holds(b"key", payload[:-1])
    for at in 0, 20_000, len(payload) - 1, len(payload):  # The last is in the key.
        replace(path, entry[:at] + bytes([entry[at] ^ 1]) + entry[at + 1 :])
        assert not _native.cache_holds(b"key", payload)


@pytest.mark.parametrize("has_instructions", [True, False])
def test_digests_are_sha256(has_instructions, monkeypatch):
    if not has_instructions:
        monkeypatch.setattr(_native, "sha256", lambda _: None)
    content = os.urandom(100_000)
    for size in *range(200), len(content):
        assert stamps.digest(content[:size]) == hashlib.sha256(content[:size]).digest()


def test_the_container():
    def case(rng):
        key, size = rng.randbytes(rng.choice([1, 7, 32, 99])), rng.choice([0, 1, 8, 63, 64, 5000])
        payload = rng.choice([rng.randbytes(size), bytes(size)])
        path = stored(key, payload)
        replace(path, fuzzing.damaged(rng, path.read_bytes()))
        assert _native.cache_get(key) is None
        stored(key, payload).unlink()

    fuzzing.run(case, 1000)


def test_flipped_bits_do_not_cancel():
    """A multiplication passes the top bit on as it is, so the next word is where it could."""
    path = stored(b"key", bytes(16))
    entry = int.from_bytes(path.read_bytes(), "little")
    size = path.stat().st_size
    for bit in range(64, 128):
        for flipped in (1 << 63 | 1 << bit, 1 << 63 | 1 << bit | 1 << 127):
            replace(path, (entry ^ flipped).to_bytes(size, "little"))
            assert _native.cache_get(b"key") is None


def test_another_keys_entry():
    replace(stored(b"key 1", b"one"), stored(b"key 2", b"two").read_bytes())
    assert _native.cache_get(b"key 1") is None


@pytest.mark.parametrize("make", [os.mkfifo, lambda x: x.symlink_to(x), Path.mkdir, Path.touch])
def test_an_entry_that_is_no_file_of_ours(make):
    path = stored(b"key", b"payload")
    path.unlink()
    make(path)
    assert _native.cache_get(b"key") is None
    assert _native.cache_put(b"key", b"new") == (make is not Path.mkdir)


@pytest.mark.parametrize("agrees", [False, True])
def test_a_huge_entry_is_not_read(agrees, monkeypatch):
    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    if not Path("/proc/thread-self/io").exists():
        pytest.skip("needs the kernel's count of bytes read")
    monkeypatch.setenv("HANDRAIL_CACHE_MB", "1" if agrees else "1000")
    size = 64 << 20
    with stored(b"key", b"payload").open("r+b") as file:
        file.seek(size)
        file.write(b"key" + TRAILER.pack(size if agrees else 7, 3, 0))
    before = bytes_read()
    assert _native.cache_get(b"key") is None
    assert bytes_read() - before < 1 << 20


def test_extreme_times_do_not_upset_trimming():
    paths = [stored(b"%d" % index, bytes(100)) for index in range(3)]
    for path, time in zip(paths, [2**62, -(2**62), 10**9], strict=True):
        with contextlib.suppress(OSError):  # File systems differ in the times that they hold.
            os.utime(path, (time, time))
    times = {path: path.stat().st_mtime for path in paths}
    assert _native.cache_trim(200)[0] == 1
    assert [times[path] for path in paths if path.exists()] == [max(times.values())]


@loading.needs_cxx
@pytest.mark.parametrize(
    ("module", "function", "use"),
    [
        (builder, "build", lambda place: hr.load(place / "a.c").value((6, 7)) == 42),
        (reader, "read", lambda place: hr.bind("libm.so.6", place / "a.h").cbrt(8) == 2),
    ],
    ids=["load", "bind"],
)
def test_the_payloads(folder, tmp_path, module, function, use):
    """The compilers' one result is replayed."""
    results, original = [], getattr(module, function)

    def build(*arguments):
        results.append(results[0] if results else original(*arguments))
        return results[-1]

    def case(rng):
        path = rng.choice(sorted(entries, key=lambda each: len(entries[each])))
        payload, key = split(path.read_bytes())
        if key.startswith(b"library") and rng.random() < 0.5:  # It is compared whole.
            stored(key, fuzzing.damaged(rng, payload))
        else:
            replace(path, fuzzing.damaged(rng, path.read_bytes()))
        before = len(results)
        if key.startswith(b"library"):  # hr.load opens each library only once in a process.
            opening.open_built(payload)
            assert path.read_bytes() == entries[path]
        assert use(tmp_path)
        assert use(tmp_path)
        assert len(results) - before == (not key.startswith(b"library"))

    with mock.patch.object(module, function, build):
        assert use(tmp_path)
        entries = {path: path.read_bytes() for path in folder.iterdir()}
        fuzzing.run(case, 200)
    assert len(results) > 20


def test_a_payload_that_this_python_cannot_unpickle():
    with mock.patch.object(pickle, "dumps", return_value=b"\x80\x7f"):
        assert cache.cached("subject", lambda: (1, {})) == 1
    assert cache.cached("subject", lambda: (2, {})) == 2
    assert cache.cached("subject", lambda: (3, {})) == 2


@loading.needs_cxx
def test_new_processes_run_the_right_code(folder, tmp_path):
    script = "import sys, handrail; print(handrail.load(sys.argv[1]).value((6, 7)))"

    def case(rng):
        for path in sorted(folder.glob("*")):
            if rng.random() < 0.7:
                replace(path, fuzzing.damaged(rng, path.read_bytes()))
        done = loading.python("-c", script, tmp_path / "a.c")
        assert done.stdout == "42\n", done.stderr

    fuzzing.run(case, 4, scales=False)


@pytest.mark.cuda
def test_the_built_in_kernels(folder, run_python):
    script = """
        import numpy as np, handrail as hr
        print(hr.matmul(np.arange(4), np.arange(4), device="cuda"))
    """

    def case(rng):
        assert run_python(script) == "14\n"
        entries = sorted(folder.glob("*.hrcache"))
        assert entries
        for path in entries:
            assert _native.cache_get(split(path.read_bytes())[1])
            replace(path, fuzzing.damaged(rng, path.read_bytes()))

    fuzzing.run(case, 2, scales=False)

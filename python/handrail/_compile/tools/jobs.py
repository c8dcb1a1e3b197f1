"""Runs the steps of one build side by side, and stops them all when the build ends."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from handrail import _native
from handrail._compile.source.text import decode
from handrail.errors import CompileError

T = TypeVar("T")
Command = Sequence[str | Path]

MAX_MESSAGE_BYTES = 16 << 20

_detached: "set[Future[Any]]" = set()


class Finished(NamedTuple):
    output: bytes
    messages: str


class Jobs(ThreadPoolExecutor):
    """Programs run in `folder`, and keep their temporary files in `scratch`."""

    def __init__(self, folder: str, scratch: Path) -> None:
        super().__init__(max(2, _native.usable_cpus()))
        self._folder = folder if Path(folder).is_dir() else ""
        # Their messages are read, so they must be in English.
        self._environment = os.environ | {"LANGUAGE": "C", "TMPDIR": str(scratch)}
        self._stopped: Future[Any] = Future()
        self._running: set[int] = set()
        self._starting = threading.Lock()

    def stop(self) -> None:
        with self._starting:
            self._stopped.set_result(None)
            for group in self._running:
                _kill(group)
        self.shutdown(cancel_futures=True)

    def run(self, command: Command) -> Finished:
        """Runs a program to its end, or raises CompileError with what it said."""
        try:
            status, output, messages = self._run(command)
        except OSError as error:
            raise CompileError(f"{command[0]} could not be started: {error.strerror}.") from None
        if len(messages) > MAX_MESSAGE_BYTES:
            raise CompileError(
                f"{command[0]} was stopped after {MAX_MESSAGE_BYTES >> 20} MiB of messages. If "
                "headers include each other, give them include guards. It began:\n"
                + _beginning(messages)
            )
        if status != 0:
            said = decode(output + messages).strip()
            raise CompileError(said or f"{command[0]} stopped with status {status}.")
        return Finished(output, decode(messages))

    def _run(self, command: Command) -> tuple[int, bytes, bytes]:
        """GCC can report errors for ever. Closing their pipe stops it, and what it has started."""
        with tempfile.TemporaryFile() as output, self._start(command, output.fileno()) as process:
            assert process.stderr
            try:
                messages = process.stderr.read(MAX_MESSAGE_BYTES + 1)
            except BaseException:
                _kill(process.pid)
                raise
            finally:
                with self._starting:
                    self._running.remove(process.pid)
            process.stderr.close()
            status = process.wait()
            output.seek(0)
            return status, output.read(), messages

    def _start(self, command: Command, output: int) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._stopped.done():
                raise CompileError("The build was stopped.")
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                cwd=self._folder or None,
                env=self._environment,
                process_group=0,  # A compiler is several programs, and all of them must stop.
            )
            self._running.add(process.pid)
            return process

    def call(self, function: Callable[[], T]) -> T:
        """Calls a library that cannot be interrupted. It is left behind if the build ends."""
        result: Future[T] = Future()

        def work() -> None:
            try:
                result.set_result(function())
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        _detached.add(result)
        result.add_done_callback(_detached.discard)
        wait([result, self._stopped], return_when=FIRST_COMPLETED)
        if not result.done():
            raise CompileError("The build was stopped.")
        return result.result()


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


@atexit.register
def _wait_for_detached() -> None:
    """A library must not be torn down while it works. After Ctrl-C, Python skips the teardown."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) or hasattr(sys, "ps1"):
        wait(list(_detached))


os.register_at_fork(after_in_child=_detached.clear)


def _beginning(messages: bytes) -> str:
    """The first few lines that differ, since a chain of includes repeats its own."""
    return "\n".join(list(dict.fromkeys(decode(messages[: 1 << 20]).splitlines()))[:20])

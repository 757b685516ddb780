"""Programs that never outlive their turn, nor do their children."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .model import TurnFailed

Command = Sequence[str | Path]

LIMIT_SECONDS = 120


def memory_file() -> IO[bytes]:
    return open(os.memfd_create("arckfs-bench"), "w+b")


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="backslashreplace")


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen[Any]
    errors: IO[bytes]

    def failure(self) -> TurnFailed:
        """Of a process that has ended, with the last that it said."""
        status = self.process.returncode
        said = text_of(self.errors).strip().splitlines()[-2:]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return TurnFailed(f"{' '.join(said)} ({how})".strip())


@contextmanager
def started(command: Command, stop: int = signal.SIGKILL, **options: Any) -> Iterator[Running]:
    """At the end it gets the signal `stop`, and then its process group is killed."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | options
    with memory_file() as errors:
        try:
            process = subprocess.Popen(command, stderr=errors, process_group=0, **options)
        except OSError as error:
            raise TurnFailed(f"{command[0]}: {error.strerror}") from error
        with process:
            try:
                yield Running(process, errors)
            finally:
                process.send_signal(stop)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(20)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def run(
    command: Command, text: str = "", limit_seconds: int = LIMIT_SECONDS, **options: Any
) -> str:
    """Gives a program `text`, and returns what it prints. Nothing here runs in the meantime, and
    it returns at once when the program ends, so the call can be timed."""
    with memory_file() as given, memory_file() as output:
        given.write(text.encode())
        given.seek(0)
        with started(command, stdin=given, stdout=output, **options) as running:
            with open(os.pidfd_open(running.process.pid)) as ending:
                if not select.select([ending], [], [], limit_seconds)[0]:
                    raise TurnFailed(f"not finished after {limit_seconds} s")
            if running.process.wait() != 0:
                raise running.failure()
        return text_of(output)

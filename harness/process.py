"""Child processes whose output is kept in a file, and waiting for things to happen."""

import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

PROJECT = Path(__file__).resolve().parents[1]
WORK = PROJECT / ".work"


class HarnessError(Exception):
    """Something could not be set up. The text says what."""


def wait_until(check: Callable[[], T | None], what: str, timeout: float = 60, every: float = 0.1) -> T:
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise HarnessError(f"Waited {timeout:.0f} seconds in vain for {what}.")
        time.sleep(every)
    return result


class Process:
    def __init__(self, name: str, command: Sequence[str], log_path: Path, cwd: Path, env: Mapping[str, str]) -> None:
        self.name = name
        self._log_path = log_path
        with log_path.open("wb") as log:
            self._popen = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
            )

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def log(self) -> str:
        # The last character may be only half written.
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def wait_for_output(self, pattern: str, timeout: float, every: float = 0.1) -> re.Match[str]:
        def found() -> re.Match[str] | None:
            if not self.running:
                raise HarnessError(f"{self.name} stopped while starting.")
            return re.search(pattern, self.log())

        try:
            return wait_until(found, f"{self.name} to start", timeout, every)
        except HarnessError as error:
            raise HarnessError(f"{error} Its last output:\n{self.log()[-3000:]}") from None

    def stop(self) -> None:
        self._popen.terminate()
        try:
            self._popen.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()

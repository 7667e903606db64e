"""A program that the node runs: started again if it ends, and never left behind."""

import logging
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

log = logging.getLogger(__name__)

MIN_SECONDS_BETWEEN_STARTS = 3

# Runs the program beside a shell that waits on our pipe. The pipe closes however we end, even by SIGKILL,
# and the shell then kills the program's whole process group.
_KILL_WITH_PARENT = 'exec 3<&0; (trap "" TERM; read _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'


class ChildProcess:
    """A supervised program, which is started at once and dies with this process."""

    def __init__(self, name: str, command: Sequence[str], environment: dict[str, str] | None = None) -> None:
        self.name = name
        self._command = ["/bin/sh", "-c", _KILL_WITH_PARENT, "sh", *command]
        self._environment = environment
        self._start()

    def has_ended(self) -> bool:
        """Tell whether the program has exited."""
        return self._process.poll() is not None

    def revive(self) -> None:
        """Start the program again if it has exited, though not in a tight loop."""
        if not self.has_ended() or time.monotonic() - self._started < MIN_SECONDS_BETWEEN_STARTS:
            return
        log.warning("%s ended with status %s; starting it again", self.name, self._process.returncode)
        self.stop(0)
        self._start()

    def stop(self, grace_seconds: float) -> None:
        """Ask the program to end, and after `grace_seconds` kill its process group."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_seconds)
        assert self._process.stdin
        self._process.stdin.close()
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )

"""Starts and stops worker processes, and keeps idle ones for the next run."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection


class WorkerProcess:
    """The parent's handle on one worker.

    The worker is a fresh interpreter, since OpenMP does not survive a fork. It does not import
    the user's main module, so scripts need no ``if __name__ == "__main__"``.
    """

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.ready = False
        parent_end, worker_end = _socket_pair()
        path = os.pathsep.join(filter(None, sys.path))
        with worker_end:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-u",
                    "-P",
                    "-m",
                    "foldwise._runners.processes.worker",
                    str(worker_end.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[worker_end.fileno()],
                env={**os.environ, **variables, "PYTHONPATH": path},
                process_group=0,  # Ctrl-C reaches the parent alone, which then ends the group.
            )
        self.connection = Connection(parent_end.detach())

    def send(self, *message: object) -> None:
        """Send a message. A dead worker is noticed when its answer is read."""
        with suppress(ConnectionError):
            self.connection.send_bytes(pickle.dumps(message))

    def kill(self) -> int:
        """End the worker and its own children. Return its exit code, or a signal negated."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        self.connection.close()
        return code


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Return connected sockets that do not take the place of closed standard streams.

    If one became file descriptor 1 or 2, whatever a fit prints would be read as a message.
    """
    with ExitStack() as placeholders:
        while True:
            pair = socket.socketpair()
            if min(end.fileno() for end in pair) > 2:
                return pair
            for end in pair:
                placeholders.enter_context(end)


_lock = threading.Lock()
# Keyed by process ID, because a fork must not talk to its parent's workers.
_idle: dict[int, list[WorkerProcess]] = {}


def acquire(count: int, variables: dict[str, str]) -> list[WorkerProcess]:
    """Return `count` workers with these environment variables, idle ones first."""
    with _lock:
        idle = _idle.pop(os.getpid(), [])
        matching = [process for process in idle if process.variables == variables]
        _idle[os.getpid()] = matching[count:]
    for process in idle:
        if process not in matching:
            process.kill()
    return matching[:count] + [WorkerProcess(variables) for _ in range(count - len(matching))]


def release(processes: list[WorkerProcess]) -> None:
    """Keep these workers, now idle, for a later `acquire`."""
    with _lock:
        _idle.setdefault(os.getpid(), []).extend(processes)


def has_idle() -> bool:
    """Tell whether an idle worker is available, so that none need be started."""
    return bool(_idle.get(os.getpid()))


@atexit.register
def shut_down() -> None:
    """End the idle workers."""
    acquire(0, {})

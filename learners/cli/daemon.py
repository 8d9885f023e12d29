"""This module runs the daemon, which goes to the background, serves, and obeys signals."""

from __future__ import annotations

import os
import signal
import socket
import stat
import sys
from collections.abc import Callable

from features import system
from features.errors import InputError
from features.files import stamp_if_any
from features.outputs import atomic_output, descriptor_named
from learners.cli.server import Server, Service
from learners.cli.text_service import TextService
from learners.options.table import Options
from learners.vw.logs import Logs
from learners.vw.model_files import holds_table_model
from learners.vw.paths import OUTPUTS


def serve(options: Options) -> None:
    """Run the daemon until SIGTERM or SIGINT. SIGHUP makes it reload its model.

    Without ``--foreground`` it forks, and the parent exits as soon as the daemon is listening.
    Windows cannot fork, so there the daemon always stays in the foreground.
    """
    options.refuse(("dask", "validate", "metrics", "save_per_pass"), "--daemon")
    logs = Logs(options)
    if options.data:
        logs.note(f"as in VW, a daemon does not read {options.data}", "warn")
    if not (options.foreground or system.CAN_FORK):
        logs.note("on Windows, the daemon runs in the foreground; Ctrl+C stops it", "warn")
    forks = system.CAN_FORK and not options.foreground
    say_ready = _go_to_background(options) if forks else lambda: None
    signals = _Signals()
    with Server(options.bind, options.port) as server:
        loaded: object = stamp_if_any(options.initial_regressor)
        with _service(options, logs) as service:
            signals.catch(signal.SIGINT, *system.TERMINATE)
            server.start(service)
            try:
                host, port = server.server_address[:2]
                for path, number in ((options.pid_file, os.getpid()), (options.port_file, port)):
                    if path:
                        with atomic_output(path) as file:
                            file.write(b"%d\n" % number)
                logs.note(f"listening on {host!s}, port {port}")
                logs.may_fail = False
                say_ready()
                while signals.next() in system.HANG_UP:
                    loaded = _reload(options, service, logs, loaded)
            finally:
                server.stop()


def _service(options: Options, logs: Logs) -> Service:
    if holds_table_model(options.initial_regressor):
        from learners.cli.table_service import TableService

        return TableService(options)
    if options.csv or options.label or options.weight:
        raise InputError("to serve the rows of a table, give -i a model that was trained on one")
    return TextService(options, logs)


def _reload(options: Options, service: Service, logs: Logs, loaded: object) -> object:
    """Reload the model file of ``-i``, or log why the old model must go on serving.

    Return the stamp (size and modification time) of the file now in use. ``loaded`` is the stamp of
    the file that was loaded before.
    """
    path, stamp = options.initial_regressor, stamp_if_any(options.initial_regressor)
    try:
        if not stamp:
            raise InputError("there is no model file to load again", path)
        # A terminal that closes sends SIGHUP too, which must not undo what was learned.
        if not options.testonly and stamp in (loaded, service.last_saved):
            raise InputError("this is no new model, and would undo what has been learned", path)
        if (is_of_table := holds_table_model(path)) == isinstance(service, TextService):
            article, served = ("the", "VW text") if is_of_table else ("not the", "JSON")
            raise InputError(f"this is {article} model of a table, and clients send {served}", path)
        service.reload()
    except (InputError, OSError, MemoryError) as error:
        logs.note(f"{error}; the old model goes on serving", "error")
        return loaded
    logs.note(f"loaded {path}")
    return stamp


class _Signals:
    """`_Signals` queues signals in a socket, so that no signal interrupts loading or saving."""

    def __init__(self) -> None:
        self._queue, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        self.catch(*system.HANG_UP)

    def catch(self, *numbers: int) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)

    def next(self) -> int:
        return self._queue.recv(1)[0]


def _go_to_background(options: Options) -> Callable[[], None]:
    """Fork, and return in the child a function that tells the parent that the daemon is ready.

    The parent exits when it is told. If the child fails first, the parent fails too.
    """
    waiting, ready = os.pipe()
    sys.stdout.flush()
    if child := os.fork():
        os.close(ready)
        try:
            is_ready = os.read(waiting, 1)
        except BaseException:
            os.kill(child, signal.SIGTERM)
            raise
        sys.exit(0 if is_ready else os.waitpid(child, 0)[1] != 0)
    os.close(waiting)
    os.setsid()

    def say_ready() -> None:
        # Whoever reads the command's output from a pipe waits for that pipe to close.
        in_use = {descriptor_named(path) for name in OUTPUTS if (path := getattr(options, name))}
        in_use |= {1} if options.audit else set()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in {0, 1, 2} - in_use:
            mode = os.fstat(stream).st_mode
            if stream == 0 or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                os.dup2(nowhere, stream)
        os.write(ready, b".")

    return say_ready

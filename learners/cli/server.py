"""This module is the TCP server. Each client has a thread, so a slow client delays no other."""

from __future__ import annotations

import abc
import contextlib
import re
import selectors
import socket
import socketserver
import threading
from collections.abc import Iterator
from typing import Any, Self

from features import system
from features.errors import InputError
from features.files import stamp_if_any
from features.vw.parser import WHOLE_GROUPS, WHOLE_LINES

#: A line, or a group of lines, may be at most this long.
MAX_REQUEST_BYTES = 16 << 20
MAX_CLIENTS = 4096

_SMALL_READ, _LARGE_READ = 1 << 16, 1 << 19
_SPARE_DESCRIPTORS = 64
_GRACE_SECONDS = 2
_LINE_END, _GROUP_END = re.compile(rb"\n"), re.compile(rb"\n[ \t\r]*\n")
_SAVE_LINE = re.compile(rb"\s*('save(_[^\s|]*)?[ \t|]*|save(_[^\s|]*)?(\|[ \t|]*)?)\r?\n")
_HTTP_POST = re.compile(rb"POST /")


class Service(abc.ABC):
    """A `Service` answers the requests of a `Server`. Any thread may call `answer`."""

    #: Whether an empty line ends a request, and its answer.
    is_grouped = False
    #: The stamp of ``-i``, as the service itself last wrote it.
    last_saved: object = None

    @abc.abstractmethod
    def answer(self, text: bytes) -> bytes:
        """Return the answers to a text of one or more complete requests."""

    def error(self, cause: object) -> bytes:
        """Return the reply that reports an error, with the same line ending as a normal reply."""
        return error_line(cause)

    @abc.abstractmethod
    def reload(self) -> None:
        """Load the model file of ``-i`` again. If that fails, raise and keep the old model."""

    @contextlib.contextmanager
    def saving(self, loaded: str | None) -> Iterator[None]:
        """Wrap a save, and note in `last_saved` if it overwrites the model file ``loaded``.

        The daemon can then tell its own save from a new model that is worth reloading.
        """
        before = stamp_if_any(loaded)
        yield
        if (after := stamp_if_any(loaded)) != before:
            self.last_saved = after

    def __enter__(self) -> Self:
        return self

    @abc.abstractmethod
    def __exit__(self, *error: object) -> None:
        """Save the model, unless there was an error."""


def error_line(cause: object) -> bytes:
    return f"error: {' '.join(str(cause).splitlines())}\n".encode(errors="replace")


class Requests:
    """`Requests` cuts the bytes from a client into complete requests, and buffers the rest.

    A request is one line or, if ``is_grouped``, a group of lines that ends with an empty line.
    """

    def __init__(self, is_grouped: bool) -> None:
        self._is_grouped = is_grouped
        self._end = _GROUP_END if is_grouped else _LINE_END
        self._whole = WHOLE_GROUPS if is_grouped else WHOLE_LINES
        self._held, self._tail = bytearray(), b""  # The tail is a line end that may end a group.
        #: This many bytes of the unfinished request have arrived.
        self.size = 0

    def cut(self, data: bytes) -> Iterator[bytes | None]:
        """Yield the requests that ``data`` completes, with None for any that is too long."""
        begun = b""
        if self.size:
            end = self._end.search(self._tail + data)
            taken = end.end() - len(self._tail) if end else len(data)
            self._hold(data[:taken])
            data = data[taken:]
            if end and self.size > MAX_REQUEST_BYTES:
                yield None
            begun = self._release() if end else b""
        taken = whole.end() if (whole := self._whole.match(data)) else 0
        self._hold(data[taken:])
        if begun or taken:
            yield begun + data[:taken]
        if self._is_grouped and self.size < _SMALL_READ and _SAVE_LINE.fullmatch(self._held):
            yield self._release()

    def _hold(self, part: bytes) -> None:
        self.size += len(part)
        self._held += part
        if self.size > MAX_REQUEST_BYTES:
            self._held = bytearray()
        if self._is_grouped:
            _, line_end, last = (self._tail + part).rpartition(b"\n")
            self._tail = b"" if last.strip(b" \t\r") else line_end

    def _release(self) -> bytes:
        held, self._held, self._tail, self.size = bytes(self._held), bytearray(), b"", 0
        return held


class _Connection(socketserver.BaseRequestHandler):
    server: Server

    def handle(self) -> None:
        client, service = self.request, self.server.service
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        self._requests = requests = Requests(service.is_grouped)
        self._is_listening, ending = True, b"\n\n" if service.is_grouped else b"\n"
        data = self._receive(_SMALL_READ)
        if data and _HTTP_POST.match(data):  # Any web page can make a browser POST to loopback.
            self._send(error_line("this is not an HTTP server: send lines over plain TCP"))
            return
        if data and data.startswith(b"\0"):  # This client would wait for ever for binary answers.
            self._send(error_line("this is the binary format of vw --sendto: send lines of text"))
            return
        while data:
            if not requests.size and data.endswith(ending):
                self._send(service.answer(data))
            else:
                self._answer(data)
            data = self._receive(_SMALL_READ if len(data) < _SMALL_READ else _LARGE_READ)
        # As in a file, the last line needs no line end; but not if it may have been cut off.
        if (
            requests.size
            and data is not None
            and self._is_listening
            and not self.server.is_stopping
        ):
            self._answer(ending)

    def _answer(self, data: bytes) -> None:
        service = self.server.service
        for text in self._requests.cut(data):
            unit = "group of lines" if service.is_grouped else "line"
            cause = f"the {unit} is longer than {MAX_REQUEST_BYTES >> 20} MB, which is the limit"
            self._send(service.answer(text) if text else service.error(cause))

    def _receive(self, size: int) -> bytes | None:
        try:
            return self.request.recv(size)
        except OSError:
            return None

    def _send(self, answers: bytes) -> None:
        """Send answers, unless the client has left. Its remaining requests are still learned."""
        try:
            if answers and self._is_listening:
                self.request.sendall(answers)
        except OSError:
            self._is_listening = False


class Server(socketserver.ThreadingTCPServer):
    """A `Server` binds its port at once, but accepts clients only after `start`."""

    allow_reuse_address = system.REUSES_ADDRESSES
    daemon_threads, request_queue_size = True, MAX_CLIENTS
    service: Service

    def __init__(self, host: str, port: int) -> None:
        self.is_stopping, self._clients = False, set[socket.socket]()
        descriptors = system.allow_descriptors(MAX_CLIENTS + _SPARE_DESCRIPTORS)
        self._most_clients = max(1, descriptors - _SPARE_DESCRIPTORS)
        self._change = threading.Condition()
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self.address_family = family
            super().__init__(address, _Connection, bind_and_activate=False)  # type: ignore[arg-type]
            self.server_bind()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"cannot listen on {host}, port {port}: {cause}") from None

    def start(self, service: Service) -> None:
        self.service = service
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._change:
            if has_room := len(self._clients) < self._most_clients:
                self._clients.add(request)
        if not has_room:
            with contextlib.suppress(OSError):
                request.send(error_line(f"there are {self._most_clients} clients, the limit"))
        return has_room

    def close_request(self, request: Any) -> None:
        with self._change:
            self._clients.discard(request)
            super().close_request(request)
            self._change.notify()

    def stop(self) -> None:
        """Answer what has arrived. Clients that are still busy after a moment are cut off."""
        self.shutdown()
        self.timeout = 0
        with selectors.DefaultSelector() as waiting:
            waiting.register(self, selectors.EVENT_READ)
            for _ in range(MAX_CLIENTS):  # Accept the clients that are still in the queue.
                if not waiting.select(0):
                    break
                self.handle_request()
        self.server_close()
        with self._change:
            self.is_stopping = True
            for end, seconds in (
                (system.end_input, _GRACE_SECONDS),
                (lambda client: client.shutdown(socket.SHUT_RDWR), system.CUT_OFF_SECONDS),
            ):
                for client in self._clients:
                    with contextlib.suppress(OSError):
                        end(client)
                self._change.wait_for(lambda: not self._clients, seconds)

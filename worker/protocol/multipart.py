"""multipart/related bodies as streams, for DICOMweb and for posting results."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

DICOM = "application/dicom"
AS_KEPT = {"Accept": f'multipart/related; type="{DICOM}"; transfer-syntax=*'}


class Sink(Protocol):
    """Anything that the bytes of a part can be written to."""

    def write(self, data: memoryview, /) -> object:
        """Append bytes to the part."""


S = TypeVar("S", bound=Sink)


class BadMultipart(ValueError):
    """A multipart body or its content type is malformed, or over a limit."""

    pass


class Splitter(Generic[S]):
    """Splits a multipart/related body as it streams by, and writes each part to a sink of its own."""

    def __init__(self, content_type: str, new_sink: Callable[[], S]) -> None:
        media_type, parameters = parse_options_header(content_type)
        if media_type.lower() != b"multipart/related" or b"boundary" not in parameters:
            raise BadMultipart("the content type must be multipart/related, with a boundary")
        self.unfinished: list[S] = []
        self._finished: deque[S] = deque()
        self._ended = False
        try:
            self._parser = MultipartParser(
                parameters[b"boundary"],
                {
                    "on_part_begin": lambda: self.unfinished.append(new_sink()),
                    "on_part_data": self._on_data,
                    "on_part_end": lambda: self._finished.append(self.unfinished.pop()),
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise BadMultipart(str(error)) from error

    def feed(self, chunk: bytes) -> Iterator[S]:
        """Take the next bytes of the body, and yield the parts that they complete."""
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise BadMultipart("the multipart body is malformed") from error
        return self._claim()

    def _claim(self) -> Iterator[S]:
        while self._finished:
            yield self._finished.popleft()

    @property
    def unclaimed(self) -> list[S]:
        """The parts that `feed` has not yielded, which the caller must close if the body breaks off."""
        return [*self._finished, *self.unfinished]

    def finish(self) -> None:
        """Check that the body has ended with its closing boundary."""
        if not self._ended:
            raise BadMultipart("the multipart body ends before its closing boundary")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self.unfinished[0].write(memoryview(data)[start:end])

    def _on_end(self) -> None:
        self._ended = True


def join(parts: Iterable[tuple[str, Iterable[bytes]]], root_type: str = DICOM) -> tuple[str, Iterator[bytes]]:
    """Build a multipart/related body from (media type, chunks) pairs. Return its type and its chunks."""
    boundary = secrets.token_hex(16)

    def body() -> Iterator[bytes]:
        for media_type, chunks in parts:
            yield f"--{boundary}\r\nContent-Type: {media_type}\r\n\r\n".encode()
            yield from chunks
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    return f'multipart/related; type="{root_type}"; boundary={boundary}', body()

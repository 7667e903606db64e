"""multipart/related bodies as streams, for DICOMweb and for posting results."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

DICOM = "application/dicom"
AS_KEPT = {"Accept": f'multipart/related; type="{DICOM}"; transfer-syntax=*'}


class Sink(Protocol):
    def write(self, data: memoryview, /) -> object: ...


S = TypeVar("S", bound=Sink)


class BadMultipart(ValueError):
    pass


class Splitter(Generic[S]):
    """Writes each part of a body to a sink of its own."""

    def __init__(self, content_type: str, new_sink: Callable[[], S]) -> None:
        media_type, parameters = parse_options_header(content_type)
        if media_type.lower() != b"multipart/related" or b"boundary" not in parameters:
            raise BadMultipart("the content type must be multipart/related, with a boundary")
        self.unfinished: list[S] = []
        self._finished: list[S] = []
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

    def feed(self, chunk: bytes) -> list[S]:
        """The parts that this chunk completes."""
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            self.unfinished += self._finished
            raise BadMultipart("the multipart body is malformed") from error
        finished, self._finished = self._finished, []
        return finished

    def finish(self) -> None:
        if not self._ended:
            raise BadMultipart("the multipart body ends before its closing boundary")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self.unfinished[0].write(memoryview(data)[start:end])

    def _on_end(self) -> None:
        self._ended = True


def join(parts: Iterable[tuple[str, Iterable[bytes]]], root_type: str = DICOM) -> tuple[str, Iterator[bytes]]:
    """The content type and the body for parts that are each a media type and its chunks."""
    boundary = secrets.token_hex(16)

    def body() -> Iterator[bytes]:
        for media_type, chunks in parts:
            yield f"--{boundary}\r\nContent-Type: {media_type}\r\n\r\n".encode()
            yield from chunks
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    return f'multipart/related; type="{root_type}"; boundary={boundary}', body()

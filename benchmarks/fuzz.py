"""Feeds damaged and swollen input to the code that reads headers, multipart bodies and ZIP archives.

python -m benchmarks.fuzz [CASES [FIRST_SEED]]

Each input must be taken or refused with a reason, within the caps on CPU time and memory, and must leave no
file behind. A case is made from its seed alone, so `1 SEED` repeats one. The exit status is 1 if any fails.
Linux only.
"""

import io
import random
import resource
import signal
import struct
import sys
import tempfile
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from pydicom import Dataset, dcmwrite, uid

from dicom_node.config.settings import LimitSettings
from dicom_node.dicom import reading
from dicom_node.dicom.batch import Batch, MultipartBody
from dicom_node.dicom.receiver import Offer, Sender
from dicom_node.dicom.refusal import Refusal
from dicom_node.receive.upload import Upload
from dicom_node.spool.files import MB, Incoming
from dicom_node.web.dicomweb.dicom_json import from_dataset
from tests import malformed
from tests.cheap import series
from worker.protocol import logs
from worker.protocol.dicom_file import UnreadableFile, read_object
from worker.protocol.multipart import BadMultipart
from worker.protocol.part10 import locate_dataset

MAX_CPU_SECONDS = 15  # for one input, through every reader that it reaches
MAX_MEMORY_MB = 400  # resident, beyond what the process has at the start
SWOLLEN_BYTES = (1 << 12, 1 << 16, 1 << 20, 15 * MB)
SWOLLEN_ODDS = (30, 10, 2, 1)
NUMBERS = (0, 1, 8, 0x7FFF, 0xFFFF, 1 << 20, 1 << 24, 0x7FFF_FFFF, 0xFFFF_FFFE, 0xFFFF_FFFF)
TOKENS = (
    b"SQ",
    b"UN",
    b"OB",
    b"DS",
    b"\\",
    b"\xfe\xff\x00\xe0",
    b"\r\n",
    b"--b",
    b"\r\n--b\r\n",
    b"PK\x01\x02",
)
# The character set, two texts, numbers as text and in binary, a contour, and two sequences.
TAGS = (
    0x0008_0005,
    0x0008_103E,
    0x0010_0010,
    0x0020_0032,
    0x0028_0010,
    0x3006_0050,
    0x0040_A730,
    0x5200_9230,
)
CONTENT_TYPE = 'multipart/related; type="application/dicom"; boundary=b'


class TooSlow(BaseException):
    """A case is over its time. It is no `Exception`, which the code under test would take for damage."""


class CheckingReceiver:
    """Checks objects as the node does, and keeps none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def incoming(self) -> Incoming:
        """Return an empty buffer with the default limit."""
        return Incoming(self._folder, LimitSettings().object_mb * MB)

    def admit(self, incoming: Incoming, sender: Sender, *_: Any) -> Offer:
        """Read the object's header and check its pixel data."""
        with closing(incoming):
            try:
                return Offer(sender, reading.read(incoming.file), "kept")
            except Refusal as refusal:
                return Offer(sender, refusal=refusal)

    def commit(self, offers: Sequence[Offer]) -> None:
        """Do nothing: the ledger is not under test."""
        pass


@cache
def clean_files() -> list[bytes]:
    """Build a slice and a multi-frame image in several syntaxes, with and without the file's header."""
    files = []
    syntaxes = (
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
    )
    for syntax in (*syntaxes, uid.DeflatedExplicitVRLittleEndian):
        for frames in 1, 3:
            uids = dict.fromkeys(("SOPInstanceUID", "SeriesInstanceUID"), "1.2.3")
            pixels = {"NumberOfFrames": frames, "PixelData": bytes(1024 * frames)}
            (image,) = series("1.2", to_mm=0, SpecificCharacterSet="ISO_IR 192", **uids, **pixels)
            image.PerFrameFunctionalGroupsSequence = [frame_group(z, frames > 1) for z in range(frames)]
            if syntax.is_encapsulated:
                image.compress(syntax, generate_instance_uid=False)
            image.file_meta.TransferSyntaxUID = syntax
            dcmwrite(file := io.BytesIO(), image, enforce_file_format=True)
            files.append(file.getvalue())
    return [*files, files[0][132:], files[3][locate_dataset(io.BytesIO(files[3])).offset :]]


def frame_group(z_mm: int, undefined_length: bool) -> Dataset:
    """Build the functional groups of one frame."""
    group, position = Dataset(), Dataset()
    position.ImagePositionPatient = [0, 0, z_mm]
    group.PlanePositionSequence = [position]
    group["PlanePositionSequence"].is_undefined_length = undefined_length
    return group


def swollen(piece: bytes, chance: random.Random) -> bytes:
    """Repeat a piece until it fills between 4 kB and 15 MB."""
    return piece * (chance.choices(SWOLLEN_BYTES, SWOLLEN_ODDS)[0] // max(len(piece), 1) + 1)


def mutated(clean: bytes, chance: random.Random) -> bytes:
    """Overwrite, insert, delete or repeat a few runs of bytes."""
    data = bytearray(clean)
    for _ in range(chance.choice((0, 1, 1, 2, 4, 8))):
        at = chance.randrange(len(data) + 1) & ~chance.randrange(2)
        length = chance.choice((1, 2, 4, 8, 12, 16, 46, 100))
        match chance.randrange(7):
            case 0:
                data[at : at + length] = chance.randbytes(length)
            case 1:
                data[at : at + 4] = struct.pack("<I", chance.choice(NUMBERS))
            case 2:
                token = chance.choice(TOKENS)
                data[at : at + len(token)] = token
            case 3:
                del data[at : at + length]
            case 4:
                del data[at:]
            case _ if len(data) < MB:
                data[at:at] = swollen(chance.choice((data[at : at + length], *TOKENS[4:])), chance)
    return bytes(data)


def grown(chance: random.Random) -> bytes:
    """Make well-formed elements, nested and repeated, which mutation alone would seldom reach."""
    content = malformed.element(
        chance.choice(TAGS), chance.choice((b"", b"1\\", b"x\\", b"\0\0", b"a=b^\\ "))
    )
    if chance.random() < 0.3:
        content = malformed.element(chance.choice(TAGS), swollen(content[8:] or bytes(8), chance))
    for _ in range(chance.randrange(5)):
        match chance.randrange(3):
            case 0 if len(content) < MB:
                content = swollen(content, chance)
            case 1 if len(content) < MB:
                items = swollen(malformed.element(chance.choice((malformed.ITEM, 0)), content), chance)
                content = malformed.element(chance.choice(TAGS[-2:]), items)
            case _:
                for _ in range(chance.choice((1, 3, 30, 40) if len(content) > 1 << 16 else (1, 30, 300))):
                    content = malformed.sequence(content, defined=chance.random() < 0.5)
    before, tag, after = clean_files()[0].rpartition(b"\xe0\x7f\x10\x00")
    return before + content + tag + after


def dicom(chance: random.Random) -> bytes:
    """Make a damaged or swollen DICOM file."""
    if chance.random() < 0.15:
        return grown(chance)
    clean = chance.choice(clean_files())
    start = locate_dataset(io.BytesIO(clean))
    if start.syntax.is_deflated and chance.random() < 0.7:
        inner = mutated(zlib.decompress(clean[start.offset :], -zlib.MAX_WBITS), chance)
        return clean[: start.offset] + zlib.compress(inner, 1, -zlib.MAX_WBITS)
    return mutated(clean, chance)


def archive(chance: random.Random) -> bytes:
    """Make a ZIP archive, damaged mostly in its directory."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as files:
        for number in range(chance.randrange(1, 4)):
            content = dicom(chance) if chance.random() < 0.2 else chance.choice((*clean_files(), b"MZ"))
            name = chance.choice(("DICOM/IM", "../é", "__MACOSX/._", "a\\")) + str(number)
            files.writestr(
                zipfile.ZipInfo(name), content, chance.choice((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
            )
    data = packed.getvalue()
    directory = data.index(b"PK\x01\x02") if chance.random() < 0.6 else 0
    return data[:directory] + mutated(data[directory:], chance)


def multipart_body(chance: random.Random) -> bytes:
    """Make a multipart body with damaged boundaries and headers, or very many parts."""
    contents = (chance.choice((*clean_files(), b"", b"junk")) for _ in range(chance.randrange(4)))
    parts = [
        mutated(b"--b\r\nContent-Type: application/dicom\r\n\r\n", chance) + each + b"\r\n"
        for each in contents
    ]
    if chance.random() < 0.1:
        parts.append(
            swollen(b"--b\r\n\r\n" + chance.choice((b"", b"PK\x05\x06" + bytes(18))) + b"\r\n", chance)
        )
    return mutated(b"".join(parts) + b"--b--\r\n", chance)


def take_header(data: bytes, batch: Batch) -> None:
    """Take a file as the upload does, and then read it as a worker and WADO-RS do."""
    take_file(data, batch)
    with suppress(UnreadableFile):
        if batch.outcomes and not batch.outcomes[0].status:
            from_dataset(read_object(io.BytesIO(data)))


def take_file(data: bytes, batch: Batch) -> None:
    """Take a file as the upload does."""
    file = batch.receiver.incoming()
    file.write(data)
    Upload(batch, LimitSettings()).add(file)
    batch.commit()


def take_multipart(data: bytes, batch: Batch) -> None:
    """Take a body as STOW-RS does."""
    body = MultipartBody(CONTENT_TYPE, batch, Upload(batch, LimitSettings()).add)
    with suppress(BadMultipart), closing(body):
        for at in range(0, len(data), MB // 2):
            body.feed(data[at : at + MB // 2])
        body.finish()


def peak_mb() -> float:
    """Return the most resident memory that this process has had."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def on_timer(*_: object) -> None:
    """Break off a case that is over its time."""
    raise TooSlow(f"over {MAX_CPU_SECONDS} CPU seconds")


def fuzz(
    name: str,
    make: Callable[[random.Random], bytes],
    take: Callable[[bytes, Batch], None],
    seeds: range,
    cap_mb: float,
) -> int:
    """Run one case for each seed, print a row of the table, and return the number of failures."""
    tally: Counter[str] = Counter()
    slowest = 0.0, 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            data = make(random.Random(seed))
            batch = Batch(CheckingReceiver(Path(folder)), Sender("fuzzer"))
            started, peak_before_mb = time.process_time(), peak_mb()
            try:
                signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS, 1)
                try:
                    take(data, batch)
                finally:
                    signal.setitimer(signal.ITIMER_PROF, 0)
                assert time.process_time() - started < MAX_CPU_SECONDS, "too slow"
                # Measured, because a library may swallow the MemoryError that the hard limit raises.
                assert peak_mb() <= max(cap_mb, peak_before_mb), "too much memory"
                assert all(each.reason for each in batch.outcomes if each.status), "refused without a reason"
                assert not any(Path(folder).iterdir()), "a file was left"
                tally["taken" if any(not each.status for each in batch.outcomes) else "refused"] += 1
            except (Exception, TooSlow) as error:
                print(f"{name}, seed {seed}, {len(data):,} bytes: {error!r}", file=sys.stderr, flush=True)
                tally["failed"] += 1
            slowest = max(slowest, (time.process_time() - started, seed))
    counts = " | ".join(f"{tally[each]:,}" for each in ("taken", "refused", "failed"))
    print(f"| {name} | {counts} | {slowest[0]:.1f} (seed {slowest[1]}) |", flush=True)
    return tally["failed"]


def main(cases: int = 5000, first_seed: int = 0) -> int:
    """Fuzz each kind of input, and return the exit status."""
    logs.set_up()
    clean_files()
    at_start = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (at_start.vms + 2 * MAX_MEMORY_MB * MB, resource.RLIM_INFINITY))
    signal.signal(signal.SIGPROF, on_timer)
    seeds, cap_mb = range(first_seed, first_seed + cases), at_start.rss / MB + MAX_MEMORY_MB
    print("| Input | Something taken | Refused | Failed | Most CPU seconds |\n|---|---|---|---|---|")
    failures = fuzz("DICOM file", dicom, take_header, seeds, cap_mb)
    failures += fuzz("ZIP archive", archive, take_file, seeds, cap_mb)
    failures += fuzz("multipart body", multipart_body, take_multipart, seeds, cap_mb)
    print(f"\nMemory grew by at most {peak_mb() - at_start.rss / MB:.0f} MB, the inputs included.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

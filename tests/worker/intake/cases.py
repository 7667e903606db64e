"""What a field case is, and the means to write one.

A case takes the images of one uncompressed series, in order of height, and may change them. It returns the
files to hand in, or None for those images. Positions are shares of the length, so any chest will do.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pydicom import uid

from tests.worker.intake.encodings import parsed, store, to_bytes, values
from worker.protocol.findings import AnalysisStatus

ANALYSED, PARTLY, REFUSED = (
    AnalysisStatus.ANALYSED,
    AnalysisStatus.PARTLY_ANALYSED,
    AnalysisStatus.NOT_ANALYSED,
)


@dataclass(frozen=True)
class Case:
    """`words` must be in a reason or a note. `like` picks the clean images that give the same volume."""

    write: Callable
    status: AnalysisStatus
    words: str
    like: Callable | None

    def files(self, clean):
        images = parsed(clean)
        return [to_bytes(each) for each in self.write(images) or images]


CASES = {}


def case(status=ANALYSED, words="", like=lambda images: images):
    def register(write):
        CASES[write.__name__] = Case(write, status, words, None if status is REFUSED else like)
        return write

    return register


def copies(images, **attributes):
    result = parsed(map(to_bytes, images))
    for image in result:
        image.update({"SOPInstanceUID": uid.generate_uid(), **attributes})
    return result


def other_series(images, number, description, **attributes):
    labels = {"SeriesNumber": number, "SeriesDescription": description}
    return copies(images, SeriesInstanceUID=uid.generate_uid(), **labels, **attributes)


def update(images, **attributes):
    for image in images:
        image.update(attributes)


def middle(images, count):
    return images[len(images) // 2 :][:count]


def without_middle(count):
    return lambda images: images[: len(images) // 2] + images[len(images) // 2 + count :]


def slabs(images, combine):
    result = other_series(images, 0, "")
    for k, slab in enumerate(result):
        store(slab, combine([values(image) for image in images[k : k + 3]], axis=0))
    return result

import io
import random
import zlib

import pytest

from worker.protocol import inflating


@pytest.mark.parametrize("size", [0, 999, 1000, 10_000, 10_500])
def test_any_reads_and_seeks_give_the_inflated_bytes(monkeypatch, size):
    monkeypatch.setattr(inflating, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(inflating, "_READ_BYTES", 64)
    chance = random.Random(size)
    plain = b"".join(chance.choice([chance.randbytes(300), bytes(2500)]) for _ in range(40))[:size]
    (file := io.BytesIO(b"meta" + zlib.compress(plain, wbits=-zlib.MAX_WBITS) + b"\0")).seek(4)
    stream, expected = inflating.InflatedStream(file), io.BytesIO(plain)
    assert list(stream.measure())[-1][1] == size
    for _ in range(100):
        offset, count = chance.randrange(size + 9), chance.choice([-1, 1, 8, 1000, 2500])
        assert stream.seek(offset) == expected.seek(offset)
        assert (stream.read(count), stream.tell()) == (expected.read(count), expected.tell())

"""A picture's file with new position tags. Every other byte of it is carried over."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial

from mapprep.mission.placing.exif import EMPTY, retagged_tiff
from mapprep.mission.placing.geotag import Geotag
from mapprep.mission.placing.xmp import retagged_xmp

_JPEG, _PNG = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
STARTS = _JPEG, _PNG, b"II*\0", b"MM\0*"

_APP0, _APP1, _APP2, _SCAN = b"\xff\xe0", b"\xff\xe1", b"\xff\xe2", b"\xff\xda"
_EXIF, _XMP, _MPF = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"MPF\0"
_MP_ENTRIES = 0xB002
_PNG_XMP = b"XML:com.adobe.xmp\0"


def retagged(data: bytes, geotag: Geotag) -> bytes:
    """Raises ValueError, with the cause."""
    try:
        if data.startswith(_JPEG):
            return _jpeg(data, geotag)
        if data.startswith(_PNG):
            return _png(data, geotag)
        return retagged_tiff(data, geotag, partial(retagged_xmp, geotag=geotag))
    except (struct.error, zlib.error) as error:
        raise ValueError("its tags are damaged") from error


def _jpeg(data: bytes, geotag: Geotag) -> bytes:
    segments, end = [], len(_JPEG)
    while (marker := data[end : end + 2]) != _SCAN:
        if marker == b"\xff\xff":  # padding
            end += 1
            continue
        [length] = struct.unpack_from(">H", data, end + 2)
        if marker[0] != 0xFF or length < 2:
            raise ValueError("it is not a whole JPEG")
        segments.append((marker, data[end + 4 : end + 2 + length]))
        end += 2 + length
    if not _has(segments, _EXIF):
        segments.insert(int(segments[:1] != [] and segments[0][0] == _APP0), (_APP1, _EXIF + EMPTY))
    if not _has(segments, _XMP):
        segments.insert(_has(segments, _EXIF), (_APP1, _XMP))

    written = []
    for marker, body in segments:
        if marker == _APP1 and body.startswith(_EXIF):
            body = _EXIF + retagged_tiff(body[len(_EXIF) :], geotag)
        elif marker == _APP1 and body.startswith(_XMP):
            body = _XMP + retagged_xmp(body[len(_XMP) :], geotag)
        if len(body) > 65_533:
            raise ValueError("its tags fill all the room that a JPEG has for them")
        written.append(bytearray(marker + struct.pack(">H", len(body) + 2) + body))
    for number, segment in enumerate(written):
        if segment.startswith(_APP2) and segment[4:].startswith(_MPF):
            after = sum(map(len, written[number:])) - sum(len(body) + 4 for _, body in segments[number:])
            _move_previews(memoryview(segment)[8:], len(_JPEG) + sum(map(len, written)) - end, after)
    return b"".join([_JPEG, *written, data[end:]])


def _has(segments: list[tuple[bytes, bytes]], start: bytes) -> int:
    """The number, from 1, of the first segment of that kind; 0 for none."""
    return next(
        (n for n, (marker, body) in enumerate(segments, 1) if marker == _APP1 and body.startswith(start)), 0
    )


def _move_previews(index: memoryview, growth: int, growth_after: int) -> None:
    """The index of a multi-picture file has the first picture's size, and the others' offsets from it."""
    order = "<" if index[:2] == b"II" else ">"
    [start] = struct.unpack_from(order + "I", index, 4)
    for row in range(*struct.unpack_from(order + "H", index, start)):
        tag, _, size, first = struct.unpack_from(order + "HHII", index, start + 2 + 12 * row)
        for entry in range(first, first + size, 16) if tag == _MP_ENTRIES else ():
            length, offset = struct.unpack_from(order + "II", index, entry + 4)
            moved = (length, offset + growth_after) if offset else (length and length + growth, 0)
            struct.pack_into(order + "II", index, entry + 4, *moved)


def _png(data: bytes, geotag: Geotag) -> bytes:
    chunks, exif, packet = [], EMPTY, b""
    for kind, body in _png_chunks(data):
        if kind == b"eXIf":
            exif = body.removeprefix(_EXIF)
        elif kind == b"iTXt" and body.startswith(_PNG_XMP):
            text = body[len(_PNG_XMP) + 2 :].split(b"\0", 2)[-1]
            packet = zlib.decompressobj().decompress(text, 2**24) if body[len(_PNG_XMP)] else text
        elif not body.startswith((b"Raw profile type exif\0", b"Raw profile type APP1\0")):  # an old copy
            chunks.append((kind, body))
    chunks[1:1] = (
        (b"eXIf", retagged_tiff(exif, geotag)),
        (b"iTXt", _PNG_XMP + bytes(4) + retagged_xmp(packet, geotag)),
    )
    return _PNG + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, kind = len(_PNG), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, data[start + 8 : start + 8 + length]
        start += 12 + length

"""Rewriting the position in a TIFF structure, which is also what a JPEG's EXIF is.

Nothing is moved, since makers' notes and thermal data point into the file by offsets that no library knows.
What is replaced is zeroed, and what replaces it is appended.
"""

import struct
from collections.abc import Callable
from typing import Literal

from PIL.ExifTags import GPS, IFD, Base

from mapprep.mission.placing.geotag import Geotag
from mapprep.onboard.frames.tags import FROM_A_MAP

EMPTY = b"II*\0\x08\0\0\0" + bytes(6)

_BYTE, _ASCII, _LONG, _RATIONAL, _UNDEFINED = 1, 2, 4, 5, 7
_TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4), 1))
_ALTITUDE = GPS.GPSAltitudeRef, GPS.GPSAltitude
# All else is the old position, follows from it, or says how good it was.
_KEPT = GPS.GPSTimeStamp, GPS.GPSDateStamp, *range(GPS.GPSSpeedRef, GPS.GPSImgDirection + 1)

Field = tuple[int, int, bytes]  # its type, its count, and its four bytes in the directory


class _Tiff:
    def __init__(self, data: bytes) -> None:
        if data[:4] not in (b"II*\0", b"MM\0*"):
            raise ValueError("its tags are not in the ordinary TIFF form")
        self.data = bytearray(data)
        self._order: Literal["<", ">"] = "<" if data[:2] == b"II" else ">"

    def numbers(self, form: str, offset: int) -> tuple:
        return struct.unpack_from(self._order + form, self.data, offset)

    def packed(self, form: str, *numbers: object) -> bytes:
        return struct.pack(self._order + form, *numbers)

    def directory(self, offset: int) -> tuple[dict[int, Field], int]:
        """Its fields by their tags, and where the next directory is."""
        [count] = self.numbers("H", offset)
        rows = [self.numbers("HHI4s", offset + 2 + 12 * number) for number in range(count)]
        return {row[0]: row[1:] for row in rows}, self.numbers("I", offset + 2 + 12 * count)[0]

    def offset_in(self, field: Field) -> int:
        return struct.unpack(self._order + "I", field[2])[0]

    def taken(self, field: Field) -> bytes:
        """Its value, which is zeroed where it stood."""
        if (size := _TYPE_BYTES.get(field[0], 0) * field[1]) <= 4:
            return field[2][:size]
        return self.erased(self.offset_in(field), size)

    def erased(self, offset: int, size: int) -> bytes:
        if not 8 <= offset <= len(self.data) - size:
            raise ValueError("a tag lies outside the file")
        value, self.data[offset : offset + size] = bytes(self.data[offset : offset + size]), bytes(size)
        return value

    def field(self, kind: int, value: bytes) -> Field:
        inside = value.ljust(4, b"\0") if len(value) <= 4 else self.packed("I", self._appended(value))
        return kind, len(value) // _TYPE_BYTES[kind], inside

    def rationals(self, *values: tuple[float, int]) -> Field:
        """Each is a number, and the denominator to write it with."""
        return self.field(_RATIONAL, b"".join(self.packed("II", round(n * over), over) for n, over in values))

    def appended_directory(self, fields: dict[int, Field], following: int = 0) -> bytes:
        """Its offset, as a directory holds it."""
        rows = b"".join(self.packed("HHI4s", tag, *field) for tag, field in sorted(fields.items()))
        return self.packed(
            "I", self._appended(self.packed("H", len(fields)) + rows + self.packed("I", following))
        )

    def _appended(self, value: bytes) -> int:
        self.data += bytes(len(self.data) % 2) + value
        return len(self.data) - len(value)


def retagged_tiff(data: bytes, geotag: Geotag, new_xmp: Callable[[bytes], bytes] | None = None) -> bytes:
    """`new_xmp` is for a whole TIFF file, which holds its XMP as a tag. Raises ValueError or struct.error."""
    tiff, gps = _Tiff(data), {}
    main, following = tiff.directory(tiff.numbers("I", 4)[0])
    if (pointer := main.pop(IFD.GPSInfo, None)) and (offset := tiff.offset_in(pointer)):
        old, _ = tiff.directory(offset)
        for tag, field in old.items():
            if tag in _KEPT or (tag in _ALTITUDE and geotag.keeps_altitude):
                gps[tag] = field
            else:
                tiff.taken(field)
        tiff.erased(offset, 2 + 12 * len(old))
    gps |= {GPS.GPSVersionID: tiff.field(_BYTE, bytes((2, 3, 0, 0))), **_position_fields(tiff, geotag)}
    main[IFD.GPSInfo] = _LONG, 1, tiff.appended_directory(gps)
    if new_xmp:
        packet = tiff.taken(main[Base.XMLPacket]) if Base.XMLPacket in main else b""
        main[Base.XMLPacket] = tiff.field(_BYTE, new_xmp(packet))
    tiff.data[4:8] = tiff.appended_directory(main, following)
    return bytes(tiff.data)


def _position_fields(tiff: _Tiff, geotag: Geotag) -> dict[int, Field]:
    if (position := geotag.position) is None:
        return {}
    fields: dict[int, Field] = {
        GPS.GPSMapDatum: tiff.field(_ASCII, b"WGS-84\0"),
        GPS.GPSProcessingMethod: tiff.field(_UNDEFINED, b"ASCII\0\0\0" + FROM_A_MAP.encode()),
        GPS.GPSHPositioningError: tiff.rationals((position.accuracy_m, 100)),
    }
    for tag, angle_deg, letters in (
        (GPS.GPSLatitude, position.lat_deg, b"NS"),
        (GPS.GPSLongitude, position.lon_deg, b"EW"),
    ):
        minutes, seconds = divmod(round(abs(angle_deg) * 3600, 5), 60)
        fields[tag - 1] = tiff.field(_ASCII, bytes((letters[angle_deg < 0], 0)))
        fields[tag] = tiff.rationals((minutes // 60, 1), (minutes % 60, 1), (seconds, 100_000))
    if geotag.altitude_m is not None:
        fields[GPS.GPSAltitudeRef] = tiff.field(_BYTE, bytes([geotag.altitude_m < 0]))
        fields[GPS.GPSAltitude] = tiff.rationals((abs(geotag.altitude_m), 1000))
    return fields

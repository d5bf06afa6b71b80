"""Rewriting the position in an XMP packet, as text: cameras write XMP that no XML parser accepts."""

import re

from mapprep.mission.placing.geotag import Geotag
from mapprep.onboard.frames.tags import FROM_A_MAP

_EMPTY = (
    '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
    '<?xpacket end="w"?>'
)
_END = "</rdf:RDF>"
_OURS = re.compile(r'<rdf:Description rdf:about="[^"]*" xmlns:mapprep=[^>]*/>')
_ABOUT = re.compile(r"""rdf:about\s*=\s*["']([^"'<>]{0,200})["']""")
_NAME = r"(?P<prefix>[\w-]{1,40}):(?P<name>\w{1,40})"
_ATTRIBUTE = re.compile(rf"""(?P<start>\s{_NAME}\s?=\s?(?P<quote>["']))[^"'<]{{0,200}}(?P<end>(?P=quote))""")
_ELEMENT = re.compile(rf"(?P<start><{_NAME}>)[^<]{{0,200}}(?P<end></(?P=prefix):(?P=name)>)")

# By their names in lower case, without any prefix.
_LATITUDE = re.compile(r"(gps|drone|camera)?latitude")
_LONGITUDE = re.compile(r"(gps|drone|camera)?longt?itude")
_ALTITUDE = re.compile(r"(absolute|gps)altitude|altitudeamsl")
_OTHER_ALTITUDE = re.compile(r"altitude(wgs84|type)|gpsaltituderef|gpszaccuracy|lrftargetabsalt")
_OUTDATED = re.compile(  # how good the old position was, and what was worked out from it
    r"rtk\w+|gps(status|xyaccuracy|dop|hpositioningerror|processingmethod|differential|l\w+ref|destl\w+)"
    r"|lrftargetl(at|on)|poil\w+itude"
)


def retagged_xmp(packet: bytes, geotag: Geotag) -> bytes:
    def rewritten(found: re.Match[str]) -> str:
        name, is_exif = found["name"].lower(), found["prefix"] == "exif"
        value: str | None = None
        if (is_latitude := _LATITUDE.fullmatch(name)) or _LONGITUDE.fullmatch(name):
            if position := geotag.position:
                angle_deg, letters = (position.lat_deg, "NS") if is_latitude else (position.lon_deg, "EW")
                whole_deg, minutes = divmod(round(abs(angle_deg) * 60, 7), 60)
                value = (
                    f"{whole_deg:.0f},{minutes:.7f}{letters[angle_deg < 0]}"
                    if is_exif
                    else f"{angle_deg:+.8f}"
                )
        elif _ALTITUDE.fullmatch(name) and not geotag.keeps_altitude:
            value = None if geotag.altitude_m is None or is_exif else f"{geotag.altitude_m:+.3f}"
        elif not (
            _OUTDATED.fullmatch(name) or (_OTHER_ALTITUDE.fullmatch(name) and not geotag.keeps_altitude)
        ):
            return found[0]
        return "" if value is None else found["start"] + value + found["end"]

    text = _OURS.sub("", packet.decode("latin-1") if packet.strip(b"\0 \n") else _EMPTY)  # keeps every byte
    if _END not in text:
        raise ValueError("its XMP is cut short")
    text = _ELEMENT.sub(rewritten, _ATTRIBUTE.sub(rewritten, text))
    head, _, tail = text.rpartition(_END)
    about = _ABOUT.search(text)
    return (head + _description(geotag, about[1] if about else "") + _END + tail).encode("latin-1")


def _description(geotag: Geotag, about: str) -> str:
    values = {"xmlns:mapprep": "urn:mapprep:geotag:1/", "mapprep:Original": geotag.original}
    if geotag.position is None:
        values["mapprep:PositionSource"] = "Removed by mapprep, since GNSS was false"
    else:
        values["mapprep:PositionSource"] = FROM_A_MAP
        # Pix4D's tag, which OpenDroneMap reads too.
        values["xmlns:Camera"] = "http://pix4d.com/camera/1.0/"
        values["Camera:GPSXYAccuracy"] = f"{geotag.position.accuracy_m:.2f}"
    attributes = " ".join(f'{name}="{value}"' for name, value in values.items())
    return f'<rdf:Description rdf:about="{about}" {attributes}/>'

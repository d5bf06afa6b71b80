"""Editing URLs, and naming them without their secrets.

A key can sit in the user name, the query or the path, so no whole URL is ever shown or stored.
"""

import re
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, quote, unquote, urljoin, urlsplit

from mapprep.sources.errors import SourceError

RASTER_SUFFIXES = (".tif", ".tiff")
_CREDENTIAL = re.compile(r"x-amz-.*|x-goog-.*|api_?key|access_token|signature|expires|policy|key-pair-id")
_AZURE_SIGNATURE = re.compile(r"sig|s[tepvr]|spr|srt|ss|sk\w+")


def is_url(spec: str) -> bool:
    return spec.lower().startswith(("http://", "https://"))


def host_of(url: str) -> str:
    try:
        host = urlsplit(url).hostname
    except ValueError:
        host = None
    if not host or not is_url(url):
        raise SourceError("An address is not a valid http or https URL. Check how it starts.")
    return host


def public_name(url: str) -> str:
    """The host, and a raster's file name."""
    host, file_name = host_of(url), unquote(PurePosixPath(urlsplit(url).path).name)
    return (
        f"{host}/{file_name}"
        if file_name.lower().endswith(RASTER_SUFFIXES) and "{" not in file_name
        else host
    )


def query_of(url: str) -> dict[str, str]:
    """Parameters by lower-case name."""
    return {name.lower(): value for name, value in parse_qsl(urlsplit(url).query)}


def with_query(url: str, /, **changes: str | None) -> str:
    """Set parameters, or remove those given as None, whatever their case. The rest stay byte for byte."""
    parts = urlsplit(url)
    changed = {name.lower() for name in changes}
    pairs = [
        pair for pair in parts.query.split("&") if pair and pair.partition("=")[0].lower() not in changed
    ]
    pairs += [f"{name}={quote(value, safe=',:/{}')}" for name, value in changes.items() if value is not None]
    return parts._replace(query="&".join(pairs), fragment="").geturl()


def resolved(link: str, base: str) -> str:
    """A link that a server gave, made absolute."""
    try:
        return urljoin(base, link)
    except ValueError:
        raise SourceError(f"{host_of(base)} gives a link that is not a URL. Use another source.") from None


def with_credentials_of(url: str, original: str) -> str:
    """Carry the user's login and key over to a link that their server gave, if it stays on that server."""
    link, given = urlsplit(url), urlsplit(original)
    if (link.scheme, link.netloc.lower()) != (given.scheme, given.netloc.rpartition("@")[2].lower()):
        return url
    known = query_of(url)
    extra = {name: value for name, value in parse_qsl(given.query) if name.lower() not in known}
    return with_query(link._replace(netloc=given.netloc).geturl(), **extra)


def unsigned(url: str) -> str:
    """The URL less the parameters that only grant access, so that a renewed one finds the same cache."""
    names = query_of(url)
    is_azure = "sig" in names and "sv" in names
    signing = [n for n in names if _CREDENTIAL.fullmatch(n) or (is_azure and _AZURE_SIGNATURE.fullmatch(n))]
    return with_query(url, **dict.fromkeys(signing))


def scrubbed(text: str, url: str) -> str:
    """A server's own words, less anything of the URL that it may have echoed."""
    parts = urlsplit(url)
    pieces = [parts.username, parts.password, *parts.path.split("/")]
    pieces += [pair.split("=", 1)[-1] for pair in parts.query.split("&")]
    spellings = {form for piece in pieces if piece and len(piece) > 3 for form in (piece, unquote(piece))}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = re.sub(re.escape(spelling), "...", text, flags=re.IGNORECASE)
    return " ".join(filter(str.isprintable, text.split()))[:200]

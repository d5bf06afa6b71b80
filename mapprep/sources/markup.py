"""Reading XML safely, by local names: the namespaces of KML, GPX and WPML vary with their versions."""

import io
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException, sax

from mapprep.onboard.errors import MapprepError

MAX_ELEMENTS = 3_000_000


class MarkupError(MapprepError):
    """Its text follows a file's name."""


class _LocalNames(ContentHandler):
    """Drops prefixes without resolving them: KML from ArcGIS uses `xsi:` and never declares it."""

    def __init__(self) -> None:
        super().__init__()
        self.tree = TreeBuilder()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self.tree.start(name.rpartition(":")[2], dict(attrs.items()))

    def endElement(self, name: str) -> None:
        self.tree.end(name.rpartition(":")[2])

    def characters(self, content: str) -> None:
        self.tree.data(content)


def parse_xml(text: str) -> Element:
    if text.count("<") - text.count("</") > MAX_ELEMENTS:
        raise MarkupError(f"it has more than {MAX_ELEMENTS:,} XML elements. Save the flight's area alone.")
    handler = _LocalNames()
    try:
        sax.parse(io.StringIO(text.strip()), handler)
    except DefusedXmlException as error:
        raise MarkupError("it declares XML entities, which are not read. Remove its DOCTYPE.") from error
    except SAXParseException as error:
        cause = f"{error.getMessage()}, line {error.getLineNumber()}"
        raise MarkupError(f"it is not well-formed XML ({cause}). Export it again.") from error
    return handler.tree.close()

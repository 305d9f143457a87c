"""Parsing untrusted XML."""

import io
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from parafuse.errors import InputError

MAX_DEPTH = 50


def parse_xml(content: bytes) -> Element:
    """Return the root element of `content`. Entities and deep nesting are an `InputError`."""
    depth = 0
    try:
        for event, element in iterparse(io.BytesIO(content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise InputError(f"the XML is nested too deeply: the limit is {MAX_DEPTH}")
            root: Element = element  # the root is the last element to end
    except DefusedXmlException:
        raise InputError("the XML declares entities, which annotation files never do") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"the XML is incomplete or damaged ({error})") from None
    return root

"""Bytes to text."""

from fuzzyctl.errors import FuzzyctlError


def decode(data: bytes) -> str:
    """Text in Unicode or in a common Windows code page."""
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252", "cp1251"], threshold=1.0)
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        raise FuzzyctlError("it is not text in a known encoding; save it as UTF-8.")
    return str(text)

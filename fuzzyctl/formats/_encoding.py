"""Bytes to text."""

from fuzzyctl.errors import FuzzyctlError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251"]
_JUDGED_BYTES = 2048  # The names are at the start; thousands of digits after them would drown the evidence.


def decode(data: bytes, encoding: str | None = None) -> str:
    """Text in the given encoding, or else in Unicode or a common Windows code page."""
    from charset_normalizer import from_bytes

    if encoding is not None:
        return _decode_as(data, encoding)
    readings = from_bytes(data, steps=1, chunk_size=_JUDGED_BYTES, cp_isolation=_ENCODINGS, threshold=1.0)
    best = min(readings, key=lambda r: (r.encoding != "utf_8", r.chaos, r.encoding != "cp1252"), default=None)
    if best is None:
        raise FuzzyctlError("it is not text in a known encoding; save it as UTF-8.")
    return str(best)


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        raise FuzzyctlError(f"it is not {encoding} text ({error}). Name another encoding.") from None
    except (LookupError, TypeError, ValueError):
        raise FuzzyctlError(f"unknown encoding {encoding!r}. Name one like utf-8, utf-16-le or cp1250.") from None

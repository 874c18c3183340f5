"""A file's bytes as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .cells import Input, Span
from .errors import PosterityError
from .options import option

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"),
)
# Below this confidence the commonest code page is the better bet.
_HUNCH = 0.02


class Block(NamedTuple):
    """Lines that all end in LF, the share of the file read so far, and where reading could start again with them."""

    text: bytes
    done: float
    onward: Span | None = None


def _detect(block: bytes) -> str:
    import chardet

    # A table is mostly digits, which drown the few words that tell one code page from another.
    lines = islice((line for line in block.splitlines() if not line.isascii()), 5000)
    words = dict.fromkeys(word for line in lines for word in re.split(rb"[\0-/:-@]|\d\d+", line) if not word.isascii())
    found = chardet.detect(block if b"\0" in block[:100] else b" ".join(words), include_encodings=_ENCODINGS)
    return codecs.lookup(found["encoding"] or "utf-8").name if found["confidence"] > _HUNCH else "cp1252"


def text_blocks(
    file: Input, encoding: str | None, size: int, notes: list[str], span: Span | None = None
) -> Iterator[Block]:
    """A file or a span of it, in blocks of about `size` bytes."""
    position, encoding, _, stop = span or Span(0, encoding)
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    with file.opened() as (stream, raw):
        if position:
            stream.seek(position)
        rest, onward, ended = b"", None, False
        while not ended:
            stored = stream.read(size if stop is None else min(size, stop - position))
            ended = len(stored) < size
            # ASCII reads the same in every code page, so the question waits for the first other byte.
            if decoder is None and (not stored.isascii() or b"\0" in stored[:100]):
                encoding = _detect(stored)
                decoder = codecs.getincrementaldecoder(encoding)()
                if not encoding.startswith("utf"):
                    remedy = f"If its letters look wrong, name another, as with {option('encoding', 'cp1250')}"
                    notes.append(f"{file.name} was read in the encoding {encoding}. {remedy}.")
            try:
                text = rest + (decoder.decode(stored, ended).encode() if decoder else stored)
            except UnicodeError as error:
                cause = f"{file.name} is not a text table in the encoding {encoding}"
                remedy = f"Save it as CSV in UTF-8, or name its encoding, as with {option('encoding', 'cp1252')}"
                raise PosterityError(f"{cause}. {remedy}.") from error
            lines, rest = _whole_lines(text if position else text.removeprefix(codecs.BOM_UTF8), ended)
            if lines:
                yield Block(lines, min(raw.tell() / file.size, 1.0), onward)
                # In UTF-16 and UTF-32, a line end is more than this one byte.
                has_line_end = b"\n" in stored and b"\n".decode(encoding or "ascii", "ignore") == "\n"
                onward = Span(position + stored.rfind(b"\n") + 1, encoding) if stream is raw and has_line_end else None
            position += len(stored)


def _whole_lines(text: bytes, ended: bool) -> tuple[bytes, bytes]:
    """The lines, each ending in LF, and the start of one that goes on."""
    # A CR at the very end may be half of a CRLF.
    end = len(text) if ended else (text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1)
    lines = text[:end]
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return lines + b"\n" if lines and not lines.endswith(b"\n") else lines, text[end:]

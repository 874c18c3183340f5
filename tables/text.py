"""A file's bytes as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice

from .cells import Input
from .errors import PosterityError
from .options import option

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"),
)
# Below this confidence the commonest code page is the better bet.
_HUNCH = 0.02


def _detect(block: bytes) -> str:
    import chardet

    # A table is mostly digits, which drown the few words that tell one code page from another.
    lines = islice((line for line in block.splitlines() if not line.isascii()), 5000)
    words = dict.fromkeys(word for line in lines for word in re.split(rb"[\0-/:-@]|\d\d+", line) if not word.isascii())
    found = chardet.detect(block if b"\0" in block[:100] else b" ".join(words), include_encodings=_ENCODINGS)
    return codecs.lookup(found["encoding"] or "utf-8").name if found["confidence"] > _HUNCH else "cp1252"


def text_blocks(file: Input, encoding: str | None, size: int, notes: list[str]) -> Iterator[tuple[bytes, float]]:
    """Blocks of about `size` bytes whose lines all end in LF, each with the share of the file read so far."""
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    with file.opened() as (stream, raw):
        rest, first, ended = b"", True, False
        while not ended:
            block = stream.read(size)
            ended = len(block) < size
            # ASCII reads the same in every code page, so the question waits for the first other byte.
            if decoder is None and (not block.isascii() or b"\0" in block[:100]):
                encoding = _detect(block)
                decoder = codecs.getincrementaldecoder(encoding)()
                if not encoding.startswith("utf"):
                    remedy = f"If its letters look wrong, name another, as with {option('encoding', 'cp1250')}"
                    notes.append(f"{file.name} was read in the encoding {encoding}. {remedy}.")
            if decoder:
                try:
                    block = decoder.decode(block, ended).encode()
                except UnicodeError as error:
                    cause = f"{file.name} is not a text table in the encoding {encoding}"
                    remedy = f"Save it as CSV in UTF-8, or name its encoding, as with {option('encoding', 'cp1252')}"
                    raise PosterityError(f"{cause}. {remedy}.") from error
            block = rest + block
            if first and block:
                block, first = block.removeprefix(codecs.BOM_UTF8), False
            # A CR at the very end may be half of a CRLF.
            end = len(block) if ended else (block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1)
            block, rest = block[:end], block[end:]
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if block:
                yield block if block.endswith(b"\n") else block + b"\n", min(raw.tell() / file.size, 1.0)

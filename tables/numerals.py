"""Numbers as people write them: 1.234,5 and 1 234.5, $12, (3.5) and 40%."""

import pyarrow as pa
import pyarrow.compute as pc

CURRENCY = r"(?:US\$|R\$|\p{Sc}|USD|EUR|GBP|CHF)"
_GAP = r"[ '’\x{a0}\x{202f}\x{2009}]"
_SPACE = r"[ \x{a0}\x{202f}]*"
_SIGN = r"[-+−–]"


def _pattern(decimal: str, thousands: str) -> str:
    # The second form of grouping is India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    whole = rf"(?:\d+|{grouped}|[1-9]\d{{0,2}}(?:{_GAP}\d{{3}})+)"
    digits = rf"(?:{whole}(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][-+−]?\d+)?"
    unit = rf"(?:{_SPACE}(?:%|{CURRENCY}))?"
    amount = rf"(?:{CURRENCY}{_SPACE})?{digits}{unit}"
    in_accounts = rf"{digits}-|(?:{CURRENCY}{_SPACE})?\({amount}\)(?:{_SPACE}{CURRENCY})?"
    signed = rf"{_SIGN}?{amount}|{CURRENCY}{_SPACE}{_SIGN}{_SPACE}{digits}|{in_accounts}"
    return rf"^(?:{signed}|{_SIGN}?(?i:inf|infinity))$"


PATTERNS = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
WITH_UNIT = r"^[-+−]?\d[\d.,]* ?[\pL°][\pL°/²³]*$"


def parse_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """The correctly rounded values of cells that match `PATTERNS[decimal]`."""
    text = pc.replace_substring_regex(text, r"[−–(]", "-")
    if pc.ends_with(text, "-").true_count:
        text = pc.replace_substring_regex(text, "^(.*)-$", r"-\1")
    text = pc.replace_substring_regex(text, rf"{CURRENCY}|{_GAP}|[)+{',' if decimal == '.' else '.'}]", "")
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    # Moving the exponent rounds once, where dividing by 100 would round twice.
    scientific = pc.match_substring_regex(text, "[eE].*%")
    text = pc.if_else(scientific, pc.replace_substring(text, "%", ""), pc.replace_substring(text, "%", "e-2"))
    values = text.cast(pa.float64())
    return pc.if_else(scientific, pc.divide(values, 100.0), values)

"""String formats as patterns. Where a format allows rare forms that parsers refuse, its pattern leaves them out."""

from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits

from vocabridge.readers.regex import read_pattern
from vocabridge.tree.limits import limited_work
from vocabridge.tree.nodes import Node

_HEX = "[0-9a-fA-F]"

_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
DATE = f"(?:{_YEAR}-(?:{_DAY})|(?:[0-9][0-9]{_FOURTH}|{_FOURTH}00)-02-29)"
CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{CLOCK}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:[Zz]|[+-]{CLOCK})"


def _units(*units: str) -> str:
    """Amounts of one or more units that follow each other, without a gap."""
    runs = [""]
    for unit in reversed(units):
        runs.append(f"[0-9]+{unit}" + (runs[-1] and f"(?:{runs[-1]})?"))
    return f"(?:{'|'.join(runs[1:])})"


_DURATION = f"P(?:{_units(*'YMD')}(?:T{_units(*'HMS')})?|T{_units(*'HMS')}|[0-9]+W)"

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    forms = [f"(?:{group}:){{7}}{group}", f"::(?:[fF]{{4}}:)?{IPV4}"]
    for before in range(8):  # `::` stands for at least one of the eight groups
        tail = f"(?:{group}(?::{group}){{0,{6 - before}}})?" if before < 7 else ""
        forms.append((f"(?:{group}:){{{before}}}:" if before else "::") + tail)
    return f"(?:{'|'.join(forms)})"


IPV6 = _ipv6()
_PREFIX4, _PREFIX6 = "(?:3[0-2]|[12]?[0-9])", "(?:12[0-8]|1[01][0-9]|[1-9]?[0-9])"

_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_HOST_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_HOST_LABEL}(?:\.{_HOST_LABEL})*"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+"


def _uri_char(more: str) -> str:
    return f"(?:[A-Za-z0-9._~!$&'()*+,;={more}-]|%{_HEX}{_HEX})"


_AUTHORITY = f"//(?:{_uri_char(':')}*@)?{_uri_char('')}*(?::[0-9]*)?(?:/{_uri_char(':@/')}*)?"
_ABSOLUTE_PATH = f"/(?:{_uri_char(':@')}{_uri_char(':@/')}*)?"
_SUFFIX = rf"(?:\?{_uri_char(':@/?')}*)?(?:#{_uri_char(':@/?')}*)?"
_URI = f"[A-Za-z][A-Za-z0-9+.-]*:(?:{_AUTHORITY}|{_ABSOLUTE_PATH}|{_uri_char(':@')}{_uri_char(':@/')}*)?{_SUFFIX}"
_REFERENCE = f"{_URI}|(?:{_AUTHORITY}|{_ABSOLUTE_PATH}|{_uri_char('@')}+(?:/{_uri_char(':@/')}*)?)?{_SUFFIX}"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"


def _uuid(version: str = _HEX, variant: str = _HEX) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


def _base64(digit: str) -> str:
    return f"(?:{digit}{{4}})*(?:{digit}{{2}}==|{digit}{{3}}=)?"


def _ipv4_networks() -> str:
    """Every bit after the prefix is zero."""
    forms = []
    for prefix in range(33):
        whole, bits = divmod(prefix, 8)
        partial = [f"(?:{'|'.join(map(str, range(0, 256, 256 >> bits)))})"] if bits else []
        forms.append(r"\.".join(([_OCTET] * whole + partial + ["0"] * 4)[:4]) + f"/{prefix}")
    return "|".join(forms)


def _ipv6_networks() -> str:
    """The groups up to the end of the prefix, of which the last has enough zero bits, then `::`."""
    group = f"{_HEX}{{1,4}}"
    forms = [f"::/{_PREFIX6}", f"{IPV6}/128"]
    for count in range(1, 8):
        endings = [f"{group}::/(?:{'|'.join(map(str, range(16 * count, 129)))})"]
        for zeros in range(1, 16):
            last = "".join(f"{digit:x}{digit:X}" for digit in range(0, 16, 1 << zeros % 4))
            endings.append(f"{_HEX}{{0,{3 - zeros // 4}}}[{last}]{'0' * (zeros // 4)}::/{16 * count - zeros}")
        forms.append(f"(?:{group}:){{{count - 1}}}(?:{'|'.join(endings)})")
    return "|".join(forms)


def _regexes() -> str:
    """What both Python and JavaScript compile, with groups two deep."""
    escape = r"\\[!-/:-@\[-`{-~dDsSwWnrt]"
    runs = [f"{first}-[{first}-{run[-1]}]" for run in (digits, ascii_lowercase, ascii_uppercase) for first in run]
    members = rf"\[\^?(?:[^\[\]\\^&~|-]|{escape}|{'|'.join(runs)})+-?\]"
    counts = "|".join(f"{least},(?:[{least}-9]|[1-9][0-9]{{1,2}})" for least in digits)
    quantifier = rf"(?:(?:[*+?]|\{{(?:[0-9]{{1,3}},?|{counts})\}})\??)?"
    atom = rf"[^\[\]\\^$|()*+?{{}}]|{escape}|{members}"
    regex = rf"(?:(?:{atom}){quantifier}|[$^|]|\\b)*"
    for _ in range(2):
        regex = rf"(?:(?:{atom}|\((?:\?:)?{regex}\)){quantifier}|[$^|]|\\b)*"
    return regex


_FORMATS = {
    "date": DATE,
    "time": _TIME,
    "date-time": f"{DATE}[Tt]{_TIME}",
    "duration": _DURATION,
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": _HOSTNAME,
    "idn-hostname": _HOSTNAME,
    "ipv4": IPV4,
    "ipv6": IPV6,
    "uri": _URI,
    "iri": _URI,
    "uri-reference": _REFERENCE,
    "iri-reference": _REFERENCE,
    "uri-template": rf"(?:{_uri_char(':@/?#')}|\{{[+#./;?&]?\w+\*?(?:,\w+\*?)*\}})*".replace("'", ""),
    "json-pointer": _POINTER,
    "relative-json-pointer": f"(?:0|[1-9][0-9]*)(?:#|{_POINTER})",
    "uuid": _uuid(),
    "regex": _regexes(),
    # The rest are Pydantic's.
    **{f"uuid{version}": _uuid(version, "[89abAB]") for version in "1345678"},
    "ipvanyaddress": f"{IPV4}|{IPV6}",
    "ipv4interface": f"{IPV4}/{_PREFIX4}",
    "ipv6interface": f"{IPV6}/{_PREFIX6}",
    "ipvanyinterface": f"{IPV4}/{_PREFIX4}|{IPV6}/{_PREFIX6}",
    "ipv4network": _ipv4_networks(),
    "ipv6network": _ipv6_networks(),
    "ipvanynetwork": f"{_ipv4_networks()}|{_ipv6_networks()}",
    "name-email": f"(?:[A-Za-z]+ )+<{_EMAIL}>|{_EMAIL}",
    "base64": _base64("[A-Za-z0-9+/]"),
    "base64url": _base64("[A-Za-z0-9_-]"),
    "fraction": "-?[0-9]{1,39}(?:/[1-9][0-9]{0,38})?",
}
PATTERNS = {name: f"^(?:{pattern})$" for name, pattern in _FORMATS.items()}
MAX_LENGTHS = {"hostname": 253, "idn-hostname": 253}


@cache
def node(name: str) -> Node:
    with limited_work():  # its own, or the first grammar to need this would have fewer steps than the others
        return read_pattern(PATTERNS[name])


def is_asserted(name: str) -> bool:
    """Any other format is only an annotation, as the specification says."""
    return name in PATTERNS

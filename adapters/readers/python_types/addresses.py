"""URLs and email addresses, which Pydantic checks more strictly than their formats do."""

import re
from collections.abc import Mapping
from typing import Any

from vocabridge.readers.json_schema.formats import IPV4, IPV6
from vocabridge.readers.python_types.texts import whole

_SCHEME = "[a-z][a-z0-9+.-]*"
_WITH_HOST = ("http", "https", "ws", "wss", "ftp", "file")  # the URL standard has rules of its own for these
_LABEL = "[A-Za-z0-9_]+(-[A-Za-z0-9_]+)*"  # two hyphens could begin punycode, which must then decode
_HOST = rf"(({_LABEL}\.)*[A-Za-z][A-Za-z0-9_]*(-[A-Za-z0-9_]+)*|{IPV4}|\[{IPV6}\])"
_PORT = "(:([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
_USER = "([A-Za-z0-9._~%-]+(:[A-Za-z0-9._~%!$&*+=-]*)?@)?"
_ASCII = r"[!#-\[\]-~]"
_VISIBLE = r"[!#-\[\]-~\xa1-\U0010ffff]"

_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_RESERVED_ENDINGS = "(?ai:arpa|invalid|local|localhost|onion|test)"
_DOMAIN = r"([A-Za-z0-9]+(-[A-Za-z0-9]+)*\.)+[A-Za-z]{2,}"
_LONGEST_LABEL, _LONGEST_EMAIL = 63, 254


def urls(schema: Mapping[str, Any]) -> dict[str, Any]:
    schemes = schema.get("allowed_schemes")
    rest = f"([/?#]{_VISIBLE}*)?"
    forms = [f"file:///{_VISIBLE}*"] if not schema.get("host_required") and "file" in (schemes or ["file"]) else []
    if named := [re.escape(scheme) for scheme in schemes or () if scheme != "file"]:
        forms.append(f"({'|'.join(named)})://{_USER}{_HOST}{_PORT}{rest}")
    elif not schemes:
        forms.append(f"(?!file:){_SCHEME}://{_USER}{_HOST}{_PORT}{rest}")
        if not schema.get("host_required"):
            forms.append(f"(?!({'|'.join(_WITH_HOST)}):){_SCHEME}:(?!/){_VISIBLE}+")
    found = whole(*forms)
    if (most := schema.get("max_length")) is not None:  # in bytes
        found["anyOf"] = [{"maxLength": most // 4}, {"maxLength": most, "pattern": f"^{_ASCII}*$"}]
    return found


def emails(has_name: bool) -> dict[str, Any]:
    address = rf"{_ATOM}(\.{_ATOM})*@(?!.*\.{_RESERVED_ENDINGS}>?$)(?!.*[A-Za-z0-9-]{{{_LONGEST_LABEL + 1}}}){_DOMAIN}"
    forms = [address, f"([A-Za-z]+ )+<{address}>"] if has_name else [address]
    return whole(*forms) | {"maxLength": _LONGEST_EMAIL}

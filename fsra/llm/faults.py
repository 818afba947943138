"""Read a server's error: wait and retry, change the request, or stop and say why."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

_BILLING = re.compile(
    r"insufficient[_ ](quota|credits|balance)|credit_balance|(spend|usage)_limit_exceeded"
    r"|billing_(hard_limit|not_active)"
)
_FILTERED = re.compile(r"content_filter|content_policy|moderation|flagged")
_OVERFLOW = re.compile(r"context[_ ](length|size|window)|maximum context|prompt is too long")


@dataclass(eq=False)
class Fault(Exception):
    """A failed attempt. `status` is None when no answer came."""

    status: int | None
    message: str
    codes: str = ""  # the error's type and code
    param: str = ""
    retry_after: float | None = None

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.codes} {self.message}".lower()))

    @property
    def billing(self) -> bool:
        return self.status == 402 or self._says(_BILLING)

    @property
    def filtered(self) -> bool:
        return self.status in (400, 403) and self._says(_FILTERED)

    @property
    def denied(self) -> bool:
        return self.status in (401, 403) or "invalid_api_key" in self.codes

    @property
    def overflow(self) -> bool:
        return self.status == 413 or self._says(_OVERFLOW)

    @property
    def fatal(self) -> bool:
        return self.billing or self.denied or self.overflow

    @property
    def maybe_billed(self) -> bool:
        """Whether the model may have run all the same."""
        return self.status in (None, 200, 408, 504)

    @property
    def transient(self) -> bool:
        return self.status in (None, 200, 408, 409, 429) or (self.status or 0) >= 500

    def rejected(self, sent: Mapping[str, Any]) -> str | None:
        """The parameter among those sent that this error complains of."""
        if self.status not in (400, 422):
            return None
        if (named := self.param.split(".")[0]) in sent:
            return named
        words = re.findall(r"[a-z_]+", self.message.lower())
        words = ["response_format" if word.startswith("json_") else word for word in words]
        return next((word for word in words if word in sent), None)


def from_body(status: int, body: Any, headers: Mapping[str, str]) -> Fault:
    """The fault in an error body, which servers shape in several ways and may send with a 200."""
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": "an HTML page" if _is_html(error) else str(error)}
    if status == 200 and str(error.get("code")).isdigit():
        status = int(error["code"])
    elif status == 200 and error.get("type") == "invalid_request_error":
        status = 400
    return Fault(
        status,
        str(error.get("message") or error.get("detail") or error),
        f"{error.get('type') or ''} {error.get('code') or ''}",
        str(error.get("param") or ""),
        _retry_after(headers),
    )


def _is_html(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith("<")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers["retry-after"]
        if value.replace(".", "", 1).isdigit():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (KeyError, ValueError):
        return None

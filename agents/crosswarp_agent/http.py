"""Calls to the head's API, with its refusals turned into our errors."""

import contextlib
import functools
import ipaddress
import os
import re
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx

from crosswarp_jobs.errors import CrosswarpError, FarmError, InputError, NotFoundError

CA_VARIABLE = "CROSSWARP_CA"
_RECONNECT_PAUSE_SECONDS = 0.5


class UnreachableError(FarmError):
    """No answer came from the head."""


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@functools.cache
def trusted() -> ssl.SSLContext:
    """The system's authorities and the farm's own. It is read once, so a lease keeps it when it changes its user."""
    context = ssl.create_default_context()
    if path := os.environ.get(CA_VARIABLE):
        try:
            context.load_verify_locations(os.path.expanduser(path))
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"{CA_VARIABLE}={path} cannot be used: {why}. Name a copy of the head's ca.pem.") from None
    return context


class HeadApi:
    _RECONNECT_SECONDS: ClassVar[float] = 0

    def __init__(self, url: str, token: str | None, patience: float | None = 600) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
            raise InputError(f'"{url}" is not a head\'s address. Write a form such as http://head.lab:8470.')
        if not token:
            raise InputError(f"The head at {self.url} needs a token. Pass --token or set CROSSWARP_TOKEN.")
        self.host, self.port = address.host, address.port or (443 if address.scheme == "https" else 80)
        self._answered = False
        self._client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {checked_token(token)}"},
            timeout=httpx.Timeout(patience, connect=5),
            # A proxy must not see loopback traffic, and plain HTTP need not pay for loading certificates.
            trust_env=not is_loopback(address.host),
            verify=address.scheme == "https" and trusted(),
        )

    @contextlib.contextmanager
    def _response(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with contextlib.closing(self._send(self._client.build_request(method, path, **options))) as response:
                self._answered = True
                if not response.is_success:
                    self._refused(response)
                yield response
        except httpx.TransportError as error:
            raise self._explained(error) from None

    def _send(self, request: httpx.Request) -> httpx.Response:
        deadline = time.monotonic() + self._RECONNECT_SECONDS
        while True:
            try:
                return self._client.send(request, stream=True)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                # Nothing has been sent, so any request can be made again.
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RECONNECT_PAUSE_SECONDS)

    def _explained(self, error: httpx.TransportError) -> CrosswarpError:
        said = str(error) or type(error).__name__
        if found := re.search(r"certificate verify failed: (.*?)\.? \(", said):
            advice = f"Set {CA_VARIABLE} to a copy of tls/ca.pem from the head's home folder."
            if "mismatch" in found[1]:
                advice = "Use a name that it has, or start the head with --tls-name."
            return InputError(f"The certificate of {self.url} is not trusted: {found[1]}. {advice}")
        if "WRONG_VERSION_NUMBER" in said or "record layer failure" in said:
            said = "it does not speak TLS. Write http://, or start the head with --tls."
        elif "disconnected without" in said and self.url.startswith("http:") and not self._answered:
            said += " If the head was started with --tls, write https://."
        return UnreachableError(f"Cannot reach the head at {self.url}: {said}")

    def _refused(self, response: httpx.Response) -> None:
        try:
            response.read()
            message = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            raise FarmError(f"{self.url} answered {response.status_code}. Is it a Crosswarp head?") from None
        if response.status_code == httpx.codes.NOT_FOUND:
            raise NotFoundError(message)
        raise InputError(message) if response.is_client_error else FarmError(message)

    def call(self, method: str, path: str, **options: Any) -> bytes:
        with self._response(method, path, **options) as response:
            return response.read()

    def upload(self, path: str, file: Path, **params: str) -> None:
        with file.open("rb") as content:
            self.call("PUT", path, content=content, params=params)

    def download(self, path: str, file: Path, **params: str) -> None:
        with self._response("GET", path, params=params) as response, file.open("wb") as destination:
            destination.writelines(response.iter_bytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()


def checked_token(token: str) -> str:
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise InputError("A token holds only printable ASCII characters.")
    return token


class PatientApi(HeadApi):
    """For what a lease cannot do without. After a longer break in the link, the head has ended the lease."""

    _RECONNECT_SECONDS = 30

"""What every request passes first: the token, and a limit on its size."""

import secrets

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_JSON_BYTES = 4 * 1024 * 1024


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        if scope["path"] == "/healthz":
            return None
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode(), self._token):
            detail = "The head refused the token. Pass the right one with --token or CROSSWARP_TOKEN."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # Uploads are streamed to disk, under limits of their own.
        if scope["method"] != "PUT" and (
            "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_JSON_BYTES
        ):
            return JSONResponse({"detail": f"A request needs a length, of at most {MAX_JSON_BYTES >> 20} MB."}, 413)
        return None

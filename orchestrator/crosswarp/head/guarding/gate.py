"""What every request passes first: its token, its route's roles, and a limit on its size."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from crosswarp.head.files import TooLargeError
from crosswarp.head.guarding.access import Access, Needs
from crosswarp_jobs.tokens import ROLES, Role

MAX_JSON_BYTES = 4 * 1024 * 1024
_FOR_ANY_TOKEN = ("/healthz", "/metrics", "/api/v1/openapi.json")
_OURS = ("api", "metrics", "healthz")
_JOINING = "/api/v1/agents"


class Gate:
    def __init__(self, app: FastAPI, access: Access, pages: ASGIApp | None = None) -> None:
        """`pages` get every path that is not the API's, and ask for the token themselves."""
        self.app = app
        self._access, self._pages = access, pages
        app.exception_handler(RequestValidationError)(_without_the_input)
        app.exception_handler(TooLargeError)(lambda _, error: JSONResponse({"detail": str(error)}, 413))
        app.exception_handler(ClientDisconnect)(lambda *_: JSONResponse({"detail": "The upload broke off."}, 400))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pages = self._pages if scope["path"].partition("/")[2].partition("/")[0] not in _OURS else None
        await (pages or self._refusal(scope) or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        if scope["path"] == "/healthz" or (scope["path"] == "/metrics" and self._access.open_metrics):
            return None
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (caller := self._access.identify(token.strip())):
            detail = "The head refused the token: it is wrong or revoked. Pass another with --token or CROSSWARP_TOKEN."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        routes = iter_route_contexts(self.app.routes)
        if not (route := next((each for each in routes if each.matches(dict(scope))[0] == Match.FULL), None)):
            return None
        if not (roles := roles_of(route)):
            return JSONResponse({"detail": f"{route.path} states no role, so nobody may call it."}, 403)
        if caller.role not in roles:
            detail = f'The token "{caller.name}" has the role {caller.role}, and this needs {" or ".join(roles)}.'
            return JSONResponse({"detail": detail}, 403)
        # Uploads are streamed to disk, under limits of their own.
        is_upload = scope["method"] == "PUT" and not getattr(route, "body_field", None)
        if not is_upload and ("transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_JSON_BYTES):
            return JSONResponse({"detail": f"A request needs a length, of at most {MAX_JSON_BYTES >> 20} MB."}, 413)
        if route.path == _JOINING and scope["method"] == "POST":
            if self._access.ray_is_exposed():
                return JSONResponse({"detail": "The head is replacing Ray's token."}, 503)
            self._access.note_joining(caller)
        scope["state"] = {"caller": caller}
        return None


def roles_of(route: Any) -> tuple[Role, ...]:
    """Those that pass all that the route asks for. A route that asks for nothing is for nobody."""
    if route.path in _FOR_ANY_TOKEN:
        return ROLES
    asked = list(_needs(getattr(route, "dependant", None)))
    return tuple(role for role in ROLES if asked and all(role in each.roles for each in asked))


def _needs(dependant: Any) -> Iterator[Needs]:
    for each in dependant.dependencies if dependant else ():
        yield from [each.call] if isinstance(each.call, Needs) else _needs(each)


async def require_text(request: Request) -> None:
    """JSON can spell half of a surrogate pair, which can be neither stored nor quoted in a refusal."""
    if getattr(request.scope["route"], "body_field", None):
        try:
            json.dumps(await request.json(), ensure_ascii=False).encode()
        except ValueError:
            raise HTTPException(422, "The request must be JSON, and all of its text valid Unicode.") from None


async def _without_the_input(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI would quote the request, which may hold secrets, into the caller's log."""
    detail = [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()]
    return JSONResponse({"detail": detail}, 422)

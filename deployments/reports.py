"""Serves each run's report beside Prefect's UI, behind the same password."""

import base64
import hmac

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ralfit.errors import InputError
from ralfit.flows.settings import REPORTS
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store


def with_reports(app: ASGIApp, password: str | None) -> ASGIApp:
    """`password` is Prefect's `user:password`."""

    def report(request: Request) -> Response:
        expected = b"Basic " + base64.b64encode((password or "").encode())
        if password and not hmac.compare_digest(request.headers.get("authorization", "").encode(), expected):
            return Response(status_code=401, headers={"WWW-Authenticate": 'Basic realm="ralfit"'})
        try:
            runs = Runs(Store())
            path = runs.get(request.url.path.removeprefix(REPORTS)).result.get("report")
        except InputError:
            path = None
        if not path or not (runs.store.root / path).is_file():
            return PlainTextResponse("No such run, or it has no report.", 404)
        return FileResponse(runs.store.root / path)

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        ours = scope["type"] == "http" and scope["path"].startswith(REPORTS)
        await (report(Request(scope)) if ours else app)(scope, receive, send)

    return routed

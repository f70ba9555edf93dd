"""Lists the newest artifact first, which is the verdict. The UI asks for them in the order of their random ids."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send


def newest_first(app: ASGIApp) -> ASGIApp:
    async def ordered(scope: Scope, receive: Receive, send: Send) -> None:
        async def rewritten() -> Message:
            message = await receive()
            return {**message, "body": message.get("body", b"").replace(b'"sort":"ID_DESC"', b'"sort":"CREATED_DESC"')}

        await app(scope, rewritten if scope.get("path") == "/api/artifacts/filter" else receive, send)

    return ordered

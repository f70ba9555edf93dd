from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from ralfit.deployments.retry import retrying


def test_a_request_that_meets_a_locked_database_is_repeated_with_its_body():
    bodies = []

    async def write(request):
        bodies.append(await request.body())
        if len(bodies) < 3:
            raise RuntimeError("database is locked")
        return Response(bodies[-1])

    app = Starlette(
        routes=[Route("/", write, methods=["POST"])], exception_handlers={Exception: lambda *_: Response(None, 503)}
    )
    response = TestClient(retrying(app)).post("/", content=b"run")
    assert (response.status_code, response.content, bodies) == (200, b"run", [b"run"] * 3)

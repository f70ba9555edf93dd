"""`ralfit serve` and `ralfit prefect-yaml`."""

import os
import shlex
from importlib.resources import files

import click


@click.command()
@click.option("--port", default=4200, help="Default: 4200. 0 picks a free one.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs PREFECT_SERVER_API_AUTH_STRING.")
def serve(host: str, port: int) -> None:
    """Start the Prefect server, its UI and the deployments."""
    from ralfit.deployments.serve import serve

    serve(host, port, _announce)


@click.command()
def prefect_yaml() -> None:
    """Print a prefect.yaml for your own server and work pool."""
    print((files("ralfit.deployments") / "prefect.yaml").read_text(encoding="utf-8"), end="")


def _announce(url: str, deployments: list[str]) -> None:
    exports = [f"PREFECT_API_URL={shlex.quote(url)}/api", "DO_NOT_TRACK=1"]
    if "PREFECT_SERVER_API_AUTH_STRING" in os.environ:
        exports.append("PREFECT_API_AUTH_STRING=<user:password>")
    lines = [
        f"UI: {url}",
        f"Deployments: {', '.join(deployments)}",
        "",
        "In a second shell:",
        f"  export {' '.join(exports)}",
        f"  prefect deployment run {deployments[0]} --watch",
        "",
        "Ready. Ctrl-C stops the server and its runs.",
    ]
    print("\n".join(lines), flush=True)

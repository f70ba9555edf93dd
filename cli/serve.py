"""`ralfit serve` and `ralfit prefect-yaml`."""

import argparse
import os
import shlex
from importlib.resources import files


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("serve", help="start the Prefect server, its UI and the deployments")
    parser.add_argument("--port", type=int, default=4200, metavar="P", help="default: 4200; 0 picks a free one")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs PREFECT_SERVER_API_AUTH_STRING")
    parser.set_defaults(handler=serve)
    parser = commands.add_parser("prefect-yaml", help="print a prefect.yaml for your own server and work pool")
    parser.set_defaults(handler=prefect_yaml)


def serve(args: argparse.Namespace) -> None:
    from ralfit.deployments.serve import serve

    serve(args.host, args.port, _announce)


def prefect_yaml(args: argparse.Namespace) -> None:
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

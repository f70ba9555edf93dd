"""Real servers, each started only in a network namespace that has loopback alone."""

import json
import os
import shutil
import subprocess
import sys
import time
from urllib.request import Request, urlopen

# All processes in it end with the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
PORTS = {"llama-server": 8080, "ollama": 11434}
PATIENCE = 180  # seconds


def missing(program):
    """Why `program` cannot be tested here, if so."""
    if not shutil.which(program):
        return f"{program} is not installed"
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        return "cannot make a network namespace, and a server is started nowhere else"
    return None


def serve(server, commands, requests, folder, timeout=PATIENCE):
    """Starts `server`, runs the shell's `commands` in `folder`, and returns their output and the replies."""
    script = ["sh", "-c", 'ip link set lo up && "$@"', "sh", sys.executable, __file__]
    done = subprocess.run(
        [*ISOLATED, *script],
        input=json.dumps([server, commands, requests]),
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_NO_CLOUD": "1", "OMP_NUM_THREADS": "1"},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout)


def _inside(server, commands, requests):
    address = f"http://127.0.0.1:{PORTS[server.split()[0]]}"
    process = subprocess.Popen(server, shell=True, stdout=sys.stderr)
    while True:
        try:
            urlopen(f"{address}/v1/models" if server.startswith("ollama") else f"{address}/health")
            break
        except OSError:
            assert process.poll() is None, "the server ended"
            time.sleep(0.1)
    output = subprocess.run(
        ["sh", "-ec", commands], check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ).stdout
    posts = [
        Request(address + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        for path, body in requests
    ]
    print(json.dumps([output.decode(), [json.load(urlopen(post)) for post in posts]]))


if __name__ == "__main__":
    _inside(*json.load(sys.stdin))

"""llama.cpp's server on a benchmark's model. It listens on a Unix socket, not the network."""

import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import httpx
import psutil
import torch
from shipping.base_gguf import write_base

from ralfit.engine.packing import Tokens
from workloads import Bench

# A build without AVX, such as conda-forge's, is several times slower in 16 bits. In 8 bits most answers change.
WEIGHT_TYPES = ("F32", "BF16")


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    client: httpx.Client
    slots: int

    def write(self, runs: Sequence[Sequence[Tokens]], max_tokens: int) -> list[list[str]]:
        """Greedy answers. Each run of prompts goes to one slot."""
        idle = SimpleQueue[int]()
        for slot in range(self.slots):
            idle.put(slot)

        def in_turn(prompts: Sequence[Tokens]) -> list[str]:
            slot = idle.get()
            greedy = {"samplers": ["top_k"], "top_k": 1, "n_predict": max_tokens, "id_slot": slot, "cache_prompt": True}
            replies = [self.client.post("/completion", json=greedy | {"prompt": prompt}) for prompt in prompts]
            idle.put(slot)
            assert all(reply.is_success for reply in replies), [reply.text for reply in replies if reply.is_error]
            return [reply.json()["content"] for reply in replies]

        with ThreadPoolExecutor(self.slots) as pool:
            return list(pool.map(in_turn, runs))

    def resident_gib(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 2**30

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.client.get("/health").is_success
        return False


@contextmanager
def served(bench: Bench, weight_type: str, slots: int, longest: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        weights, socket, log = (
            _converted(bench, weight_type, Path(folder)),
            f"{folder}/server.sock",
            Path(folder, "log"),
        )
        settings = {"model": weights, "host": socket, "parallel": slots, "ctx-size": slots * (longest + 8)}
        settings |= {"threads": torch.get_num_threads(), "threads-http": slots + 1, "cache-ram": 0}
        flags = [str(part) for name, value in settings.items() for part in (f"--{name}", value)]
        with (
            log.open("w") as output,
            subprocess.Popen(["llama-server", "--offline", *flags], stdout=output, stderr=output) as process,
            httpx.Client(base_url="http://server", transport=httpx.HTTPTransport(uds=socket), timeout=None) as client,
        ):
            try:
                server = Server(process, client, slots)
                while not server.is_ready():
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.1)
                yield server
            finally:
                process.kill()


def _converted(bench: Bench, weight_type: str, folder: Path) -> Path:
    model, tokenizer = bench.stock()
    whole, converted = folder / "float32.gguf", folder / "model.gguf"
    write_base(model.cpu().float(), tokenizer, whole)
    subprocess.run(["llama-quantize", whole, converted, weight_type], check=True, capture_output=True)
    return converted

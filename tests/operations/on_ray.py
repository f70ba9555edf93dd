"""Runs a ralfit command on a Ray cluster of two worker nodes, and kills the node that first trains.

Ray asks cloud metadata addresses about its host, so this runs only where nothing but loopback exists."""

import os
import sys
import threading
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil
import ray
from ray.cluster_utils import Cluster

from operations.rig import is_training, until
from ralfit.cli.main import main
from ralfit.storage.store import home


def kill_a_busy_node(cluster, nodes):
    def busy():
        for node in nodes:
            for worker in psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True):
                if _trains(worker):
                    return node, worker
        return None

    node, worker = until(lambda: is_training(home()) and busy())
    worker.kill()
    cluster.remove_node(node, allow_graceful=False)
    print("killed a worker node", file=sys.stderr)


def _trains(worker):
    try:
        return worker.cmdline()[:1] == ["ray::train"]
    except psutil.Error:
        return False


if __name__ == "__main__":
    assert [name for name, stats in psutil.net_if_stats().items() if stats.isup] == ["lo"]
    assert (Path.home() / "ray_bootstrap_config.yaml").exists()
    small = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20, "num_gpus": 0}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"num_cpus": 0, "include_dashboard": False})
    nodes = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
    os.environ["RALFIT_RAY_ADDRESS"] = cluster.address
    threading.Thread(target=kill_a_busy_node, args=(cluster, nodes), daemon=True).start()
    with patch("ray.init", partial(ray.init, _node_ip_address="127.0.0.1")):
        code = main(sys.argv[1:])
    print(f"the driver imported torch: {'torch' in sys.modules}", file=sys.stderr)
    cluster.shutdown()
    sys.exit(code)

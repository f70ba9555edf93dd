"""kill -9 at seeded moments, each on an empty store, and a check of the run that follows."""

import random
import signal
import time
from itertools import cycle, islice

from operations.rig import Command, computed, contents, last_run, until
from ralfit.storage.artifacts import damage
from ralfit.storage.store import Store

STAGES = ("train", "probe", "evaluate", "extract", "dataset", "allocate", "report")


def trials(service, folder, arguments, count, seed=0):
    """Yields the task that each kill was aimed at, and how many had finished when it landed."""
    calm = Command(folder / "calm", arguments, service.api).result()
    pick = random.Random(seed)
    for number, stage in enumerate(islice(cycle(STAGES), count)):
        tasks = [(place, task) for place, task in enumerate(calm["tasks"]) if task["name"].startswith(stage)]
        ((place, task),) = pick.choices(tasks, [task["seconds"] for _, task in tasks])
        home = folder / f"trial{number}"
        _kill(Command(home, arguments, service.api), home, place, pick.uniform(0, 0.6) * task["seconds"])
        killed = last_run(home)
        assert not any(map(damage, Store(home).artifacts())), "a half-written artifact"
        after = Command(home, arguments, service.api).result()
        assert (after["metrics"], after["ranks"]) == (calm["metrics"], calm["ranks"]), "other results"
        assert contents(after) == contents(calm), "other artifacts"
        assert not computed(killed) & computed(after), "a finished task was repeated"
        assert not service.unfinished(), "a run is still Running"
        yield task["name"], killed["status"], len(killed["tasks"])


def _kill(command, home, place, delay):
    def started():
        return sum(len(path.read_text().split()) for path in home.glob("runs/*/keys")) > place

    until(started, pause=0.002)
    time.sleep(delay)
    if command.process.is_alive():
        command.send(signal.SIGKILL)
    command.wait()

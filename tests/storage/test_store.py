import json
import shutil
from pathlib import Path

import pytest

from ralfit.errors import InputError
from ralfit.storage.artifacts import CacheKey, damage
from ralfit.storage.files import explain
from ralfit.storage.garbage import collect
from ralfit.storage.keys import digest_of
from ralfit.storage.runs import Runs, TaskRecord
from ralfit.storage.store import Store

KEY = CacheKey("train", 1, {"rate": 1.0}, {"data": "abc"})


def writing(text):
    return lambda space: (space.out / "file").write_text(text)


def crash(space):
    (space.scratch / "checkpoint").touch()
    (space.out / "file").write_text("half")
    raise KeyboardInterrupt


def completed_run(runs, key, flow="full", **fields):
    with runs.recording(flow=flow, config={}, **fields) as record:
        runs.pin(record.id, key)
        ref, _ = runs.store.produce(key, writing(key.digest))
        runs.add_task(record.id, TaskRecord(name="train", state="computed", path=runs.store.relative(ref.path)))
    return ref


def test_equal_things_have_equal_keys():
    assert digest_of({"a": 1, "b": {"x", "y"}}) == digest_of({"b": {"y", "x"}, "a": 1.0})
    assert digest_of(True) != digest_of(1)


@pytest.mark.parametrize("value", [float("nan"), Path("file"), object(), {1: 2}])
def test_values_with_no_stable_encoding_are_refused(value):
    with pytest.raises(TypeError):
        digest_of(value)


def test_computing_again_keeps_the_earlier_version():
    store = Store()
    first, _ = store.produce(KEY, writing("one"))
    assert store.produce(KEY, writing("unused"))[1] is False
    second, _ = store.produce(KEY, writing("two"), again=True)
    assert store.find(KEY).path == second.path
    assert (first.path / "file").read_text() == "one"


@pytest.mark.parametrize(
    "harm",
    [
        lambda folder: (folder / "file").unlink(),
        lambda folder: (folder / "file").write_text("onE"),
        lambda folder: (folder / "extra").touch(),
        lambda folder: (folder / "manifest.json").write_text("{"),
        lambda folder: (path := folder / "manifest.json").write_text(path.read_text().replace("rate", "beta")),
        lambda folder: (folder.parent / "current").write_bytes(b"\0" * 12),
        lambda folder: (folder.parent / "current").write_text(""),
        shutil.rmtree,
    ],
)
def test_damage_is_noticed_and_repaired(harm):
    store = Store()
    harm(store.produce(KEY, writing("one"))[0].path)
    ref, computed = store.produce(KEY, writing("one"))
    assert computed
    assert damage(ref.path) is None


@pytest.mark.parametrize(("first", "second", "resumes"), [(0, 0, True), (0, 1, False), (1, 1, True), (1, 0, True)])
def test_computing_again_resumes_only_its_own_checkpoints(first, second, resumes):
    store = Store()
    with pytest.raises(KeyboardInterrupt):
        store.produce(KEY, crash, again=first)
    assert store.find(KEY) is None
    ref, _ = store.produce(KEY, lambda space: writing(str((space.scratch / "checkpoint").exists()))(space), second)
    assert (ref.path / "file").read_text() == str(resumes)
    assert not any((store.root / "work").iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_harms_nothing_stored():
    store = Store()
    first, _ = store.produce(KEY, writing("one"))
    with pytest.raises(OSError) as raised:
        store.produce(KEY, lambda _: Path("/dev/full").write_text("two"), again=True)
    assert explain(raised.value).startswith("the disk is full")
    assert store.find(KEY).path == first.path


def test_a_newer_format_is_refused(home):
    Store()
    (home / "store.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Store()


def test_gc_keeps_what_a_live_run_is_about_to_use_and_its_checkpoints():
    runs, other = Runs(Store()), CacheKey("train", 1, {}, {})
    old = completed_run(runs, KEY)
    with runs.recording(flow="full", config={}) as live:
        runs.pin(live.id, KEY)
        runs.pin(live.id, other)
        with pytest.raises(KeyboardInterrupt):
            runs.store.produce(other, crash)
        garbage = collect(runs, keep=0, delete=True)
    assert (len(garbage.runs), garbage.artifacts, garbage.leftovers) == (1, [], [])
    assert old.path.exists()
    garbage = collect(runs, keep=0, delete=True)
    assert (garbage.artifacts, len(garbage.leftovers)) == ([old.path], 1)
    assert not runs.store.artifacts()


def test_failed_runs_do_not_push_out_the_last_good_one():
    runs = Runs(Store())
    older, good = completed_run(runs, CacheKey("train", 1, {}, {})), completed_run(runs, KEY)
    with pytest.raises(ZeroDivisionError), runs.recording(flow="full", config={}):
        raise ZeroDivisionError
    assert collect(runs, keep=None, delete=True).artifacts == []
    assert collect(runs, keep=1, delete=True).artifacts == [older.path]
    assert good.path.exists()
    assert [record.status for record in runs.all()] == ["completed", "failed"]


def test_an_unreadable_record_hides_no_other_run_and_keeps_its_artifacts():
    runs = Runs(Store())
    first = completed_run(runs, KEY)
    (runs.folder(runs.get("last").id) / "run.json").write_text("")
    completed_run(runs, CacheKey("train", 1, {}, {}))
    assert len(runs.all()) == 1
    collect(runs, keep=0, delete=True)
    assert runs.store.artifacts() == [first.path]


def test_a_refit_is_no_run_of_its_own_and_stays_and_goes_with_its_source():
    runs = Runs(Store())
    source = completed_run(runs, KEY), runs.get("last").id
    refit = completed_run(runs, CacheKey("train", 2, {}, {}), flow="refit", arguments={"source": source[1]})
    assert runs.get("last").id == source[1]
    assert collect(runs, keep=1, delete=True).runs == []
    assert source[0].path.exists() and refit.path.exists()
    completed_run(runs, CacheKey("train", 3, {}, {}))
    assert set(collect(runs, keep=1, delete=True).artifacts) == {source[0].path, refit.path}


@pytest.mark.parametrize("lost", [["tasks.jsonl"], ["tasks.jsonl", "keys"]])
def test_an_emptied_journal_is_named_by_verify_and_costs_no_artifact(cli, lost, tmp_path):
    runs = Runs(Store())
    ref, run = completed_run(runs, KEY), runs.get("last").id
    for name in lost:
        (runs.folder(run) / name).write_text("")
    checked, exported = cli("verify"), cli("export", "last", "--out", tmp_path / "out")
    assert (checked.code, run in checked.out, exported.code, "ralfit rerun" in exported.err) == (1, True, 1, True)
    assert collect(runs, keep=None, delete=True).artifacts == [] and ref.path.exists()


def test_the_users_files_outlive_gc_and_a_rebuild(home):
    runs = Runs(Store())
    first = completed_run(runs, KEY)
    (first.path / "before the rebuild.txt").touch()
    assert runs.store.produce(KEY, writing(KEY.digest))[1]
    own = [first.path / "notes.txt", runs.folder(runs.get("last").id) / "why.md"]
    beside = [home / "work/thesis/draft.txt", home / "artifacts/a/b/c/model.bin", home / "runs/monday/log.txt"]
    for path in own + beside:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert collect(runs, keep=0, delete=True).artifacts == [first.path]
    assert all(map(Path.exists, beside))
    assert {path.name for path in home.glob("kept/**/*") if path.is_file()} == {
        "before the rebuild.txt",
        "notes.txt",
        "why.md",
    }


def test_a_killed_run_is_read_without_writing_to_the_store(home):
    runs = Runs(Store())
    completed_run(runs, KEY)
    (path := next(home.glob("runs/*/run.json"))).write_text(path.read_text().replace("completed", "running"))
    shutil.rmtree(home / "locks")
    assert (runs.get("last").status, (home / "locks").exists()) == ("interrupted", False)

from unittest.mock import Mock

from ralfit.runtime.ui import ProgressBar


def test_the_time_left_counts_neither_loading_nor_an_earlier_loop(monkeypatch, caplog):
    clock = Mock(return_value=0)
    monkeypatch.setattr("ralfit.runtime.ui.time", Mock(monotonic=clock))
    monkeypatch.setattr("ralfit.runtime.ui.log.propagate", True)
    bar = ProgressBar(Mock(), "train")
    with caplog.at_level("INFO", "ralfit"):
        for clock.return_value, done, total in [(500, 1, 10), (502, 2, 10), (900, 1, 4), (905, 2, 4)]:
            bar.update(done, total)
    assert caplog.messages == ["train: 2 of 10, 0:00:16 left", "train, part 2: 2 of 4, 0:00:10 left"]

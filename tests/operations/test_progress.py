from unittest.mock import Mock

from ralfit.runtime.ui import ProgressBar


def test_the_time_left_counts_neither_loading_nor_an_earlier_loop(monkeypatch):
    clock, ui = Mock(return_value=0), Mock()
    monkeypatch.setattr("ralfit.runtime.ui.time", Mock(monotonic=clock))
    bar = ProgressBar(ui, "train")
    for clock.return_value, done, total in [(500, 1, 10), (502, 2, 10), (900, 1, 4), (905, 2, 4)]:
        bar.update(done, total)
    bar.finish()
    assert [call.args[0] for call in ui.show_status.mock_calls] == [
        "0:00:16 left, 2 of 10 in train",
        "0:00:10 left, 2 of 4 in train, part 2",
        "",
    ]

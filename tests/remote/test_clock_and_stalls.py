"""A board whose clock is wrong, and a reader of our output who stalls."""

import datetime

import pytest
from running import IDLE

from perfkit.measure.progress import Observer
from perfkit.remote.ssh.events import Events, Relay

# Setting this machine's clock is out of the question, so the board's Python gets a wrong one.
WRONG_CLOCK = """
import datetime, time
behind_s, real = 3 * 365 * 86400, time.time
time.time = lambda: real() - behind_s
class Late(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)
datetime.datetime = Late
"""


@pytest.mark.slow
def test_a_wrong_clock_gets_a_warning_and_misorders_no_record(lab, perfkit, model, records):
    lab.board()
    line = ("stat", model(IDLE), "--warmup", 1, "--iterations", 2, "--host", "board", *lab.options)
    right = perfkit(*line)
    assert right.returncode == 0 and "clock is" not in right.stderr
    (packages,) = lab.home().glob("venv/lib/*/site-packages")
    (packages / "wrong_clock.py").write_text(WRONG_CLOCK)
    (packages / "wrong_clock.pth").write_text("import wrong_clock")
    (first,) = records()

    wrong = perfkit(*line)

    assert wrong.returncode == 0, wrong.stderr
    assert "board: Its clock is 3 years behind" in wrong.stderr
    earlier, later = records()  # in the order of their names
    assert earlier == first
    assert first["started"] < later["started"] < datetime.datetime.now(datetime.UTC).isoformat()


def test_a_stalled_reader_loses_output_past_a_bound_but_no_notice():
    heard, observer = [], Observer()
    observer.output = observer.notice = heard.append
    events, chunk = Events(observer), "x" * 2**20
    board = Relay("board", events)
    for _ in range(100):
        board.output(chunk)
    board.notice("finished")

    events.pass_on(0)
    board.output("more")
    events.pass_on(0)

    gap = f"\n[perfkit dropped {84 * 2**20:,} characters of output here]\n"
    assert heard.count(chunk) == 16 and heard[16:] == [gap, "board: finished", "more"]

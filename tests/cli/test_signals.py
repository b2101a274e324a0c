"""A command that is asked to stop leaves nothing behind."""

import signal
import subprocess
import sys

import pytest

from causalshift import DRIG, save

# The real program, with predictions so slow that the signal finds the output half written.
SLOW_PROGRAM = """
import signal, sys, time
from causalshift import DRIG
from causalshift.cli import program

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
quick = DRIG.predict
def slow(model, X):
    DRIG.predict = lambda *_: print("writing", flush=True) or time.sleep(60)
    return quick(model, X)
DRIG.predict = slow
sys.exit(program())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without notice")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_no_partial_file_is_left(name, frame, tmp_path):
    save(DRIG(1).fit(frame[["a", "b"]], frame.y, environment=frame.site), tmp_path / "model")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "out.csv").write_text("earlier")
    before = set(tmp_path.iterdir())
    command = [sys.executable, "-c", SLOW_PROGRAM, "predict", "model", "a.csv", "b.csv", "--output", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "writing\n"
        assert set(tmp_path.iterdir()) > before
        process.send_signal(signal.Signals[name])
        assert process.wait(30) == 128 + signal.Signals[name]
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_main_leaves_the_signals_of_its_caller_alone(cli):
    before = signal.getsignal(signal.SIGTERM)
    cli("--help")
    assert signal.getsignal(signal.SIGTERM) == before

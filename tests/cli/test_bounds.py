import numpy as np
import pytest

from causalshift import load


@pytest.mark.parametrize("command", [("fit",), ("fit", "--method", "blend"), ("compare", "--methods", "linear")])
def test_bounds_reach_the_saved_model(command, cli, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("train.csv", index=False)
    line = (command[0], "train.csv", *command[1:], "--target", "y", "--environment", "site", "--output", "model")
    cli(*line, "--bounds", "-50,")
    assert load("model").bounds_.tolist() == [-50, np.inf]
    assert "outside its bounds" in " ".join(cli(*line, "--bounds", "0,100", status=2).split())
    assert "two ends" in cli(*line, "--bounds", "0-100", status=2)

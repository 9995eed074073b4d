import numpy as np
import pytest
from example_scripts import load, runner
from PIL import Image, ImageColor

example = load("cloth")


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setenv("VYRE_DEVICE", "cpu")
    return runner(example, monkeypatch, capsys)


def test_the_descent_finds_the_stiffness_and_draws_the_fit(run, tmp_path):
    printed = run(tmp_path / "fit.png", "--side", 6, "--stiffness", 42, "--guess", 90)
    assert float(printed.split()[-1]) == pytest.approx(42, abs=0.02)
    with Image.open(tmp_path / "fit.png") as image:
        left, middle, _ = np.split(np.array(image), 3, axis=1)
    for panel, colour in (left, example.GUESSED), (middle, example.FITTED):
        assert (panel == ImageColor.getrgb(colour)).all(axis=-1).sum() > 500


def test_a_cloth_too_fine_for_the_time_step_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("fit.png", "--side", 500)
    assert "--side must be from 2 to 64" in capsys.readouterr().err

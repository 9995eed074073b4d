"""One compiled program serves for every length, and the load is shared, to keep this quick."""

import json
import os

import numpy as np
import pytest
from example_scripts import load, runner
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

example = load("gpt2")
NAME = "distilbert/distilgpt2"
TEXT = "Monday, Tuesday, Wednesday,"


@pytest.fixture(scope="module")
def folder():
    try:
        return snapshot_download(NAME, allow_patterns=example.FILES)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        reason = f"{NAME} cannot be had from the Hugging Face hub: {error}"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def test_it_generates_numpys_tokens(folder, monkeypatch, capsys):
    monkeypatch.setenv("VYRE_DEVICE", "cpu")
    model, tokenizer = loaded = example.load(folder)
    prompt, plain = np.array(tokenizer.encode(TEXT).ids), example.generate.__wrapped__
    expected = plain(model, prompt, 6).tolist()
    assert tokenizer.decode(expected).startswith(" Thursday, Friday")
    # The cache changes nothing: the last token also follows from the whole text at once.
    assert plain(model, np.array([*prompt, *expected[:-1]]), 1).tolist() == expected[-1:]
    assert example.generate(model, prompt[:1], 2).tolist() == plain(model, prompt[:1], 2).tolist()
    for stop in 0, 2:
        found = example.generate(model | {"end": expected[stop]}, prompt, 6)
        assert found.tolist() == expected[:stop]

    monkeypatch.setattr(example, "load", {NAME: loaded}.get)
    run = runner(example, monkeypatch, capsys)
    capsys.readouterr()
    assert run(TEXT, "--model", NAME, "--tokens", 6) == f"{TEXT}{tokenizer.decode(expected)}\n"
    # Python hands over a byte of the command line that is not UTF-8 as a lone surrogate.
    assert run(TEXT + "\udce9", "--model", NAME, "--tokens", 6).startswith(TEXT + "?")
    for count in 0, 1025 - len(prompt):
        with pytest.raises(SystemExit):
            run(TEXT, "--model", NAME, "--tokens", count)
        assert f"room for {1024 - len(prompt)}\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert"}, "its model_type is not GPT-2's"),
        ({"activation_function": "relu"}, "its activation_function is not GPT-2's"),
        ({"model_type": "gpt2"}, "model.safetensors"),
    ],
)
def test_a_folder_without_the_model_is_refused(config, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SystemExit):
        runner(example, monkeypatch, capsys)(TEXT, "--model", tmp_path)
    assert message in capsys.readouterr().err

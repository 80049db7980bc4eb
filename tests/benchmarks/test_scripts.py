"""Each script runs at a tiny size. A script fails by itself if its sides disagree; no test here judges a time."""

import json
import math
import re
import subprocess
import sys

import psutil
import pytest

import sag_tui
from benchmarks import adapter, batching, corrections, memory, native, positions, record_alfworld, scoring, training
from benchmarks.support.command import launch
from benchmarks.support.figures import check_agreement
from benchmarks.support.random_model import TINY, write_model
from benchmarks.support.recorded import TRANSCRIPTS, evenly_spaced
from engine.store.adapters import read_folder
from envs.errors import RunError


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), TINY)


@pytest.fixture
def run(model, capsys):
    def run(script, flags):
        launch(script.measure, script.flags(), ["--model", model, *flags.split()])
        return capsys.readouterr().out

    return run


def figure(output, label):
    return float(re.search(rf"^ *{re.escape(label)}  +(\S+)", output, re.MULTILINE)[1])


def test_the_transcripts_are_what_the_expert_plays_today(alfworld_installed):
    assert record_alfworld.record() == json.loads(TRANSCRIPTS.read_text())


def test_samples_are_the_middles_of_equal_parts():
    assert evenly_spaced(range(30), 3) == [5, 15, 25]
    assert evenly_spaced("ab", 5) == ["a", "b"]


@pytest.mark.parametrize("difference", [-0.01, math.nan])
def test_sides_that_disagree_are_refused(difference):
    with pytest.raises(RunError):
        check_agreement("scores", [0.0, difference], "float32")


@pytest.mark.slow
def test_scoring_agrees_with_plain_transformers(run):
    output = run(scoring, "--steps 2 --repeats 1 --peers full-pass padded-batch bare")
    assert output.count("largest difference") == 3
    assert "Scaled up from a sample" in output


def test_scoring_agrees_with_lm_eval(run):
    pytest.importorskip("lm_eval")
    output = run(scoring, "--steps 1 --repeats 1 --peers lm-eval --batch-sizes 1 2")
    assert figure(output, "largest difference in log-probability") < 1e-3


@pytest.mark.slow
def test_the_timed_adapter_changes_the_scores(run):
    output = run(adapter, "--steps 1 --repeats 1 --tokens 2")
    assert figure(output, "what the adapter changes one log-probability by") > 1e-3


@pytest.mark.slow
def test_training_gives_the_gradient_of_a_padded_batch_of_pairs(run):
    output = run(training, "--episodes 1 --sample 2 --peer-batch 2")
    assert figure(output, "relative difference in its gradient") < 1e-3


def test_a_run_computes_little_more_than_the_positions_it_needs(run, alfworld_installed):
    output = run(positions, "--episodes 2 --max-steps 3 --batch 2")
    assert 1 <= figure(output, "the actor") < 1.05
    assert 1 <= figure(output, "the critic") < 1.05


def test_batching_compares_the_same_games(run, alfworld_installed):
    output = run(batching, "--batch 2 --max-steps 2")
    assert re.findall(r"(\d+) in play at most", output) == ["1", "2"]
    assert "the same in every run" in output


@pytest.mark.slow
def test_memory_is_read_from_a_run_that_trains(run):
    output = run(memory, "--early 1 --sft-every 5 --sft-steps 1")
    assert re.search(r"10 episodes, \d+ steps and 2 updates", output)
    first, last = (figure(output, f"after {count} episodes") for count in (1, 10))
    assert last == pytest.approx(psutil.Process().memory_info().rss / 1e6, rel=0.2)
    assert figure(output, "after 10 over after 1") == pytest.approx(last / first, abs=0.002)


def test_llama_cpp_scores_what_we_score(run):
    pytest.importorskip("llama_cpp")
    output = run(native, "--measures scoring --steps 1 --repeats 1 --sample 99")
    errors = dict(re.findall(r"^(\w+) +\S+ s\n.*\n  largest +(\S+)", output, re.MULTILINE))
    assert float(errors["default"]) < 1e-4 < float(errors["F16"]) < 0.1


@pytest.mark.slow
def test_the_gpu_script_runs_on_a_cpu_without_the_heavy_packages(request):
    absent = ["alfworld", "bm25s", "gymnasium", "minigrid", "textual", "textworld"]
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
        "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, *["--size", "tiny", "--device", "cpu", "--steps", "1", "--repeats", "1"]]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 updates" in done.stdout
    assert figure(done.stdout, "largest difference in log-probability from a plain pass") < 1e-3


@pytest.mark.slow
def test_each_loss_for_corrections_trains_another_adapter(tiny, store, tmp_path):
    flags = {"env": "planted:Corridor", "think": False, "gate": "never", "demos": 0, "device": "cpu", "sft_every": 0}
    sag_tui.evaluate(model=tiny(), episodes=4, **flags)
    assert sag_tui.why(1)["summary"]["rescued"]
    launch(corrections.measure, corrections.flags(), [str(store.path), "1", str(tmp_path / "taught")])
    assert len({read_folder(tmp_path / "taught" / loss).weights for loss in corrections.LOSSES}) == 3

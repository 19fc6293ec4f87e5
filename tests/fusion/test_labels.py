"""Tables and figures say what they show."""

import colorsys
import json
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

import jaxfusion as jf
from _multisensory.job import Outcome
from jaxfusion._analyses import tables
from jaxfusion._analyses.paper import contrast_table, paper_study
from jaxfusion._analyses.results import Cell, Results, scores_record
from jaxfusion._analyses.study import Study, _jobs
from jaxfusion._cli.sweeps import conclude
from jaxfusion._observers.saving import to_record
from jaxfusion._report.output import write_output
from jaxfusion._training.train import plan

TASK = jf.BurstTask(2, steps=10, p_emit=0.3)
TAUGHT = "2,000 updates towards the ideal posterior, with tied units"
LABELS = "2,000 updates towards the labels of 100,000 trials"


class Summed(eqx.Module):
    gain: jax.Array

    def __call__(self, trial):
        return jnp.array([0.0, 1.0]) * self.gain * trial.sum()


def untrained(observer, task=TASK, **options):
    """A network as training would label it, without the updates."""
    return plan(observer, task, **options).start_descent(0, None).result()


@pytest.fixture(scope="module")
def results():
    """Two repeats on two trial lengths. Of 100 trials `rnn` gets 60 and 80, and the rest 90."""
    tasks = {"10": TASK, "20": replace(TASK, steps=20)}
    study = Study(
        observers={"rnn": "rnn4", "ideal": "ideal"},
        tasks=tasks,
        repeats=2,
        recipe=jf.Recipe.named("taught"),
    )
    trained = {"rnn": untrained("rnn4", recipe="taught"), "ideal": jf.train("ideal", TASK)}
    records = {}
    for cell in study.layout.cells():
        correct = 60 + 20 * cell.repeat if cell.observer == "rnn" else 90
        records[cell.train_job] = to_record(trained[cell.observer])
        records[cell.test_job] = scores_record(np.arange(100) < correct)
    settings = json.loads(json.dumps(study.settings()))
    return Results(settings, {name: Outcome(name, record) for name, record in records.items()})


@pytest.mark.parametrize(
    ("observer", "task", "recipe", "expected"),
    [
        ("rnn4", TASK, "default", ("labels", LABELS)),
        (Summed(jnp.ones(())), jf.BurstTask(), "default", ("labels", LABELS)),
        ("rnn4", TASK, "taught", ("taught", TAUGHT)),
        (Summed(jnp.ones(())), TASK, "taught", ("taught", TAUGHT.partition(", with")[0])),
        ("rnn4", TASK, "paper", ("paper", "450,000 updates towards the labels of 16,000 trials")),
        (
            "rnn4",
            (np.zeros((2, 10, 2)), [-1, 1]),
            "taught",
            ("labels", "2,000 updates towards the labels of 2 trials"),
        ),
    ],
)
def test_a_network_says_what_it_got_from_its_recipe(observer, task, recipe, expected):
    assert untrained(observer, task, recipe=recipe).provenance == expected


def test_further_training_and_saving_keep_the_recipe(tmp_path):
    further = untrained(untrained("rnn4", recipe="taught"))
    jf.save_observer(further, tmp_path / "rnn.npz")
    assert jf.load_observer(tmp_path / "rnn.npz").provenance.recipe == "taught, then labels"


def test_figures_name_the_recipe(results):
    signals = np.zeros((1, 10, 2), np.int8)
    trials = jf.Trials(signals, np.ones(1), np.ones((1, 10), bool))
    trial = jf.trial_table(trials, {"rnn": results.observer("rnn", "10")})
    plots = (jf.plot_accuracy, jf.plot_generalisation, jf.plot_matrices)
    for figure in (jf.plot_trial(trial), *(plot(results.accuracy()) for plot in plots)):
        names = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
        assert "rnn (taught)" in names + [panel.get_title() for panel in figure.axes]
        assert TAUGHT in figure.get_supxlabel().replace("\n", " ")


def test_the_report_and_the_terminal_name_the_recipe(results, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("_multisensory.page.draw_all", lambda *_: {})
    conclude(tmp_path / "report.html", write_output(results, tmp_path, "sweep"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mirror: none" not in page
    for text in (page, capsys.readouterr().out):
        assert f"rnn (taught): {TAUGHT}" in text
    for name in ("accuracy.csv", "figures/accuracy.csv", "figures/matrices.csv"):
        table = pd.read_csv(tmp_path / name)
        assert ((table["recipe"] == "taught") == (table["observer"] == "rnn")).all()


def test_a_file_that_names_no_recipe_is_labelled_from_its_run_and_weights(results):
    name = Cell("rnn", "10", "10", 0).train_job
    for mirror, expected in ((None, TAUGHT), (False, TAUGHT.partition(", with")[0])):
        record = to_record(untrained("rnn4", recipe=jf.Recipe.named("taught", mirror=mirror)))
        del record.header["provenance"]
        bare = Results(results.settings, {name: Outcome(name, record)})
        assert bare.observer("rnn", "10").provenance == ("taught", expected)


def test_a_note_names_the_tasks_where_a_networks_training_differs():
    rows = [("own", "1", "free"), ("own", "2", "free"), ("rnn", "1", "free"), ("rnn", "2", "tied")]
    table = pd.DataFrame(rows, columns=["observer", "train_task", "training"])
    notes = tables.training_notes(table.assign(recipe="taught"))
    assert notes == ["own, rnn on 1 (taught): free.", "rnn on 2 (taught): tied."]


def test_the_axis_names_what_the_labels_are(results):
    table = results.accuracy()
    for shown, expected in (
        (table, "Trial length (steps)"),
        (table.assign(test_burst=table["test_steps"], test_steps=500), "Burst length"),
        (table.iloc[:, :12], "Task"),
    ):
        assert jf.plot_accuracy(shown).axes[0].get_xlabel() == expected


def test_error_bars_include_the_spread_between_repeats(results):
    # The mean of 60% and 80% has a standard error of 10 points.
    level = np.hypot(10, np.mean(np.sqrt([60 * 40, 80 * 20])) / 10)
    gap = np.hypot(10, np.mean(np.sqrt([30 * 70, 10 * 90])) / 10)
    for panel, expected in zip(
        jf.plot_accuracy(results.accuracy()).axes, (level, gap), strict=True
    ):
        bar = panel.containers[-1].lines[2][0].get_segments()[0]
        assert np.ptp(bar[:, 1]) / 2 == pytest.approx(expected)
    contrast = contrast_table(results).iloc[0]
    assert (100 * contrast["total_se"], contrast["recipe"]) == (pytest.approx(gap), "taught")


def test_a_matrix_colours_the_numbers_that_it_prints(results):
    panel = jf.plot_matrices(results.accuracy()).axes[0]
    assert [text.get_text() for text in panel.texts] == ["70.0"] * 4
    np.testing.assert_allclose(panel.images[0].get_array(), 70)


def test_lf_and_rnn22_differ_in_hue(results):
    rows = results.accuracy().query("observer == 'rnn'")
    figure = jf.plot_accuracy(pd.concat([rows.assign(observer=k) for k in ("lf", "rnn22")]))
    lines = figure.legends[0].get_lines()[1:]
    first, second = (colorsys.rgb_to_hsv(*to_rgb(line.get_color()))[0] for line in lines)
    assert 0.2 < abs(first - second) < 0.8


def test_a_function_gives_each_repeat_its_own_weights_and_a_module_is_said_not_to():
    observers = {"drawn": lambda key: Summed(jax.random.normal(key)), "given": Summed(jnp.ones(()))}
    study = Study(observers=observers, tasks={"2": TASK}, repeats=2)

    def starts(name):
        jobs = [job.run for job in _jobs(study, None)[0] if job.name[1] == name]
        return [float(job.plan.model.module.gain) for job in jobs]

    assert len(set(starts("drawn"))) == 2
    assert starts("drawn") == starts("drawn")
    assert starts("given") == [1, 1]
    record = to_record(untrained(observers["given"]))
    names = [Cell(name, "2", "2", 0).train_job for name in observers]
    table = Results(study.settings(), {name: Outcome(name, record) for name in names}).accuracy()
    assert table["training"].str.contains("same initial").tolist() == [False, False, True, True]


@pytest.mark.parametrize(("maker", "message"), [(lambda: 0, "Calling it"), (lambda _: 0, "to int")])
def test_a_function_that_makes_no_module_is_refused(maker, message):
    with pytest.raises(jf.InputError, match=message):
        jf.train(maker, TASK)


def test_reproduce_trains_both_recipes_and_compares_each_repeat_with_an_unrepeated_rival():
    study = paper_study(quick=False, repeats=2, seed=0)
    assert study.plans["rnn", "4"].recipe == jf.Recipe()
    assert study.plans["rnn-taught", "4"].recipe == jf.Recipe.named("taught")
    cells = {("rnn", 0): 60, ("rnn", 1): 80, ("nlf3", 0): 50, ("nlf", 0): 45}
    names = {Cell(name, "4", "4", repeat).test_job: n for (name, repeat), n in cells.items()}
    outcomes = {k: Outcome(k, scores_record(np.arange(100) < n)) for k, n in names.items()}
    table = contrast_table(Results(study.settings(), outcomes)).set_index("observer")
    np.testing.assert_allclose(table[["difference", "repeats"]], [[0.05, 1], [0.2, 2]])


def test_a_short_test_is_measured_from_the_ideal_observer_of_its_channels():
    # The posterior is sure on the first four trials, which a network meets, and 60% on the rest.
    belief = np.repeat([1.0, 0.6], 4)
    answers = {"ideal": [1] * 8, "ideal@0": [0] + [1] * 7, "nlf3": [1] * 7 + [0]}
    answers |= {"rnn": [0, 1, 1, 1], "rnn@0": [0, 0, 1, 1]}
    outcomes = {}
    for name, correct in answers.items():
        job = Cell(name, "4", "4", 0).test_job
        outcomes[job] = Outcome(job, scores_record(np.array(correct, bool), belief=belief))
    results = Results(paper_study(quick=True, repeats=1, seed=0).settings(), outcomes)
    table = results.accuracy().query("train_task == test_task == '4'").set_index("observer")
    np.testing.assert_allclose(
        table.loc[list(answers), "accuracy"], [0.8, 0.675, 0.775, 0.55, 0.425], atol=1e-6
    )
    contrasts = contrast_table(results).set_index(["observer", "minus"])["difference"]
    assert contrasts["rnn", "nlf3"] == pytest.approx(0.55 - 0.775)


def test_gains_from_each_channel_are_relative_to_nlf():
    levels = {"nlf": 0.8, "lf@0": 0.7, "nlf2": 0.85, "nlf2@0": 0.72}
    means = pd.DataFrame({"observer": list(levels), "accuracy": list(levels.values())})
    gains = tables.channel_gains(
        means.assign(train_task="4", test_task="4", recipe="", training="")
    )
    np.testing.assert_allclose(gains[["one_channel", "two_channels"]], [[0.02, 0.05]])

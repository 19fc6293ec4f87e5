"""How long does every public function and command take, cold and warm, and in how much memory?

Inputs are unlike the papers'. Each function's first call includes whatever it has to compile that
the rows above it have not. Names on the command line select groups, as in `survey fusion`. Rows are
printed as they finish, and then ranked by first call less warm call: the time that is not work.
"""

import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import psutil

import jaxfusion as jf
import jaxrecal as jr
from benchmarks.timing import run_command

SMALL = jr.Design(
    [-250, 40, 310], np.arange(-360, 361, 90), repeats=12, exposure_trials=120, pretest="shared"
)
LARGE = jr.Design(
    np.linspace(-900, 900, 17),
    np.linspace(-610, 610, 27),
    repeats=9,
    exposure_trials=400,
    tasks=["order", "ternary"],
)
MODELS = [
    *(
        f"{family}-{form}"
        for family in ("causal", "contingent", "correction", "widening", "unchanged")
        for form in ("specific", "independent")
    ),
    "causal-update",
    "contingent-mirrored",
    "population-code",
    *(
        f"{noise}-{change}-shift"
        for noise in ("exponential", "gaussian")
        for change in ("bias", "criterion")
    ),
]


def participant(model, design):
    params = {k: v[0] for k, v in jr.draw_parameters(model, 1, design, seed=7).items()}
    return params, jr.read_trials(jr.simulate(model, params, design))["1"]


def models(folder):
    for size, design, names in (("small", SMALL, MODELS), ("large", LARGE, MODELS[:9:4])):
        for name in names:
            data = participant(name, design)[1]
            yield f"fit {name}, {size}", lambda n=name, d=data: jr.fit(n, d)


def recal(folder):
    model, key = jr.model("causal-independent").paper(), jax.random.key(0)
    for size, design in (("small", SMALL), ("large", LARGE)):
        p, data = participant(model, design)
        table, batch = jr.to_table(data), p | {"bias": np.linspace(-40, 40, 2000)}
        yield f"simulate, {size}", lambda p=p, d=design: jr.simulate(model, p, d)
        yield f"to_table, {size}", lambda d=data: jr.to_table(d)
        yield f"read_trials, {size}", lambda t=table: jr.read_trials(t)
        table.to_csv(folder / f"{size}.csv", index=False)
        yield f"read_design, {size}", lambda s=size: jr.read_design(folder / f"{s}.csv")
        yield (
            f"log_likelihood of 2,000, {size}",
            lambda b=batch, d=data: jr.log_likelihood(model, b, d),
        )
        yield (
            f"monte-carlo, {size}",
            lambda p=p, d=data: jr.log_likelihood(model, p, d, engine="monte-carlo"),
        )
    p, data = participant(model, SMALL)
    gradient = jax.jit(jax.grad(jr.make_log_likelihood(model, data)))
    yield "make_log_likelihood, gradient", lambda: gradient(p)
    yield "shift_distribution", lambda: jr.shift_distribution(model, p, [-250, 40, 310], 120)
    yield "simulate_exposure", lambda: jr.simulate_exposure(model, p, [-250, 40, 310], key)
    yield "decision_bounds", lambda: jr.decision_bounds(model, p)
    yield "model and parameter_names", lambda: jr.parameter_names(jr.model("causal-update"), data)
    grid = jax.numpy.linspace(-900, 900, 100_000)
    taus = p | {"tau_a": p["tau"], "tau_v": p["tau"]}
    for f in (jr.noise_density, jr.common_cause_probability, jr.causal_percept):
        yield f"{f.__name__} of 100,000", lambda f=f: f(grid, taus)
    yield "draw_parameters of 1,000", lambda: jr.draw_parameters(model, 1000)
    yield (
        "select_models, 200 x 8",
        lambda: jr.select_models(np.random.default_rng(0).normal(size=(200, 8))),
    )
    yield "sweep", jr.sweep
    yield "fit by optax", lambda: jr.fit(model, data, method="optax")
    few = model.fix(
        **{k: p[k] for k in ("lapse", "p_common", "sigma_common", "sigma_separate", "tau")}
    )
    yield "fit of 3 parameters by bads", lambda: jr.fit(few, data, method="bads", starts=1)
    yield "fit of 3 parameters by vbmc", lambda: jr.fit(few, data, method="vbmc")
    fit = jr.fit(model, data)
    yield (
        "save and load_fit",
        lambda: (fit.save(folder / "fit.npz"), jr.load_fit(folder / "fit.npz")),
    )
    yield "compare, 1 participant", lambda: jr.compare(data, progress=False)
    yield "describe, 1 participant", lambda: jr.describe(data, progress=False)
    yield (
        "recover_parameters of 4",
        lambda: jr.recover_parameters(model, SMALL, participants=4, progress=False),
    )
    yield (
        "recover_models, 2 x 2 x 3",
        lambda: jr.recover_models(MODELS[3:6:2], SMALL, participants=3, progress=False),
    )


def people(folder):
    """Populations, and trials in order."""
    model = jr.model("contingent-independent")
    for count in (8, 80):
        table = jr.simulate(model, jr.draw_parameters(model, count, SMALL), SMALL)
        study = jr.read_trials(table.assign(group=table["participant"].astype(int) % 2))
        yield f"fit_population of {count}", lambda s=study: jr.fit_population(model, s)
        yield f"describe with groups, {count}", lambda s=study: jr.describe(s, progress=False)
    yield "power", lambda: jr.power({"tau": 1.3}, model, SMALL, progress=False)
    fast = model.trial_by_trial()
    for repeats in (40, 400):
        design = jr.Design([], np.arange(-360, 361, 90), repeats=repeats).in_order()
        data = participant(fast, design)[1]
        yield f"fit {fast.name}, {data.trials}", lambda d=data: jr.fit(fast, d)
        yield f"history of {data.trials}", lambda d=data: jr.describe(d, history=4, progress=False)


def fusion(folder):
    key = jax.random.key(0)
    tasks = {
        "small": jf.BurstTask(3, steps=120, p_emit=0.1),
        "large": jf.BurstTask("levy", steps=1500, channels=3),
        **{name: jf.task(name) for name in ("classical", "detection", "comodulation")},
    }
    for size, task in tasks.items():
        yield f"sample 20,000, {size}", lambda t=task: t.sample(key, 20_000)
        ideal = jf.train("ideal", task)
        yield f"evaluate ideal, {size}", lambda o=ideal, t=task: jf.evaluate(o, t)
        for name in ("lf", "nlf2") if size in ("small", "large") else ():
            yield f"train {name}, {size}", lambda n=name, t=task: jf.train(n, t)
    small = tasks["small"]
    signals = small.sample(key, 5000).signals
    yield "train rnn22, small", lambda: jf.train("rnn22", small)
    for name in ("nlf3", "rnn22", "ideal"):
        observer = jf.train(name, small)
        yield f"{name}.predict", lambda o=observer: o.predict(signals)
        yield f"{name}.probability_right", lambda o=observer: o.probability_right(signals)
    linear = jf.train("lf", small)
    yield "paired_difference", lambda: jf.paired_difference(observer, linear, small)
    yield (
        "save and load_observer",
        lambda: (jf.save_observer(observer, folder / "o.npz"), jf.load_observer(folder / "o.npz")),
    )


def experiments(folder):
    """Real-valued channels, time courses, and choices."""
    key, bursts = jax.random.key(0), jf.BurstTask(4, steps=70, p_emit=0.15)
    graded = jf.ChannelTask(bursts, [jf.Normal(mean=0.5), jf.Poisson(0.5, 1, 2, lag=2)])
    ideal = {"ideal": jf.train("ideal", graded)}
    yield "sample 20,000, graded", lambda: graded.sample(key, 20_000)
    yield "evaluate ideal, graded", lambda: jf.evaluate(ideal["ideal"], graded)
    yield "accuracy_over_time", lambda: jf.accuracy_over_time(ideal, graded)
    yield "speed_accuracy", lambda: jf.speed_accuracy(ideal, graded)
    for trials in (3000, 30_000):
        shown = np.asarray(bursts.sample(key, trials).signals)
        choose = partial(jf.simulate_choices, "ideal", shown, task=bursts, gain=2)
        yield f"simulate_choices, {trials:,}", choose
        data, file = (shown, choose()), folder / f"choices-{trials}.csv"
        choice_table(*data).to_csv(file, index=False)
        yield f"read_choices, {trials:,}", lambda f=file: jf.read_choices(f, signals=["a", "v"])
        yield f"fit_choices, {trials:,}", lambda d=data: jf.fit_choices("nlf2", d, task=bursts)
        yield f"fit_weights, {trials:,}", lambda d=data: jf.fit_weights(d)
        compare = partial(jf.compare_choices, None, data, task=bursts, progress=False)
        yield f"compare_choices, {trials:,}", compare
    plan = partial(jf.plan_experiment, ["nlf", "ideal"], [bursts], repeats=3, progress=False)
    yield "plan_experiment", plan


def choice_table(signals, choices):
    steps = range(signals.shape[1])
    columns = {f"{c}{t}": signals[:, t, i] for i, c in enumerate("av") for t in steps}
    return pd.DataFrame(columns | {"choice": choices})


def reports(folder):
    """A report draws each of its package's figure functions."""
    params = jr.draw_parameters(MODELS[5], 12, SMALL)
    study = jr.read_trials(jr.simulate(MODELS[5], params, SMALL))
    runs = {
        "compare": lambda **how: jr.compare(study, MODELS[3:6], **how),
        "describe": lambda **how: jr.describe(study, **how),
        "recover": lambda **how: jr.recover_models(MODELS[4:6], SMALL, participants=6, **how),
    }
    for name, run in runs.items():
        run(out=folder / name, progress=False, keep_workers=False)
        yield f"load_results, {name}", lambda n=name: jr.load_results(folder / n)
        yield "the same, with its report", lambda n=name: jr.load_results(folder / n, report=True)
    tasks = [jf.BurstTask(k, steps=120, p_emit=0.1) for k in (1, 3, 5)]
    yield "jf.sweep, 2 x 3", lambda: jf.sweep(["lf", "nlf2"], tasks, progress=False)
    jf.sweep(["lf", "nlf2"], tasks, out=folder / "fusion", progress=False)
    yield "jf.report", lambda: jf.report(folder / "fusion")
    trials, ideal = tasks[1].sample(jax.random.key(0), 1), {"ideal": jf.train("ideal", tasks[1])}
    yield (
        "trial_table and plot_trial",
        lambda: jf.plot_trial(jf.trial_table(trials, ideal)).savefig(folder / "trial.png"),
    )


def commands(folder):
    """The warm run has the compilation cache of the cold one."""
    trials, choices, task = folder / "trials.csv", folder / "choices.csv", jf.BurstTask(3, steps=90)
    shown = np.asarray(task.sample(jax.random.key(0), 4000).signals)
    choice_table(shown, jf.simulate_choices("ideal", shown, task=task)).to_csv(choices, index=False)
    lines = [
        "jaxrecal --help",
        "jaxfusion --help",
        f"jaxrecal simulate --out {trials}",
        f"jaxrecal check {trials}",
        f"jaxrecal compare {trials} --out OUT",
        f"jaxrecal describe {trials} --out OUT",
        "jaxrecal recover parameters --participants 6 --out OUT",
        "jaxrecal power --difference bias=20 --out OUT",
        "jaxrecal sweep --out OUT",
        "jaxrecal demo --out OUT",
        "jaxrecal report LAST",
        "jaxfusion sample --out OUT.npz",
        "jaxfusion sweep --observers nlf,nlf2 --tasks 3,levy --steps 150 --out OUT",
        "jaxfusion reproduce --quick --out OUT",
        f"jaxfusion fit {choices} --signals a,v --task 3 --out OUT",
        "jaxfusion plan --tasks 2,3 --steps 90 --observers nlf,ideal --repeats 3 --out OUT",
        "jaxfusion demo --out OUT",
        "jaxfusion report LAST",
    ]
    last = ""
    for number, line in enumerate(lines):
        usages = []
        for run in range(2):
            last = str(folder / f"{number}-{run}") if "OUT" in line else last
            words = line.replace("OUT", last).replace("LAST", last).split()
            usages.append(run_command(*words, cache=folder / f"cache-{number}"))
        yield (
            " ".join(line.split()[:2]),
            (usages[0].seconds, usages[1].seconds, usages[0].gigabytes),
        )


def measure(call):
    """Seconds of the first and second call, and the peak growth of this process in GB."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    done.set()
    return *seconds, (max(sizes) - sizes[0]) / 1e9


if __name__ == "__main__":
    rows = []
    print(f"{'':42} {'first s':>8} {'warm s':>9} {'GB':>5}")
    with tempfile.TemporaryDirectory() as scratch:
        for group in (models, recal, people, fusion, experiments, reports, commands):
            for label, work in (
                group(Path(scratch))
                if group.__name__ in (sys.argv[1:] or group.__name__.split())
                else ()
            ):
                cold, warm, memory = measure(work) if callable(work) else work
                rows.append((cold - warm, label))
                print(f"{label:42} {cold:8.2f} {warm:9.4f} {memory:5.2f}", flush=True)
    print(
        "Most time that is not work:",
        *(f"{label} ({lost:.1f} s)" for lost, label in sorted(rows)[:-6:-1]),
        sep="\n  ",
    )

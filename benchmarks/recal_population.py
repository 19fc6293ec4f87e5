"""How fast is a population fitted, against NumPyro's NUTS on the joint model, and does it agree?

The people are 20 young and 20 older adults who are the same in every session. This takes minutes.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_median

import jaxrecal as jr
from _inference.chains import CHAINS
from tests.recal import ages

MODEL = jr.model("correction-independent").paper().wide()
# The manual's priors, written again: each scale's inverse, centre and step.
SCALES = {
    "bias": (lambda x: x, 0, 100),
    "tau": (jnp.exp, np.log(20 * 150) / 2, 1),
    "criterion": (jnp.exp, np.log(30 * 250) / 2, 1),
    "lapse": (jax.nn.sigmoid, np.log(0.01 / 0.99 * 0.05 / 0.95) / 2, 1),
    "learning_rate": (jnp.exp, np.log(0.0001 * 0.0005) / 2, 1),
}


def study(seed=0, each=20):
    return jr.read_trials(ages.study(ages.ROWS["halved"], seed, each=each, varying=False))


def nuts(people, draws):
    """Draws under the names of `Population.samples`, and the seconds without compilation.

    Well measured parameters are centred and the others not, which suits NUTS best.
    """
    f = jr.make_log_likelihood(MODEL, people)
    young = np.array([data.group == "young" for data in people.values()], int)

    def joint():
        params = {}
        for name, (inverse, centre, step) in SCALES.items():
            grand = numpyro.sample(f"{name} mean", dist.Normal(0, 1))
            gap = numpyro.sample(f"{name} gap", dist.Normal(0, 1))
            sds = numpyro.sample(f"{name} sds", dist.HalfNormal(0.5).expand([2]))
            mean, sd = grand + gap * (young - 0.5), sds[young]
            if name in ("lapse", "learning_rate"):
                z = mean + sd * numpyro.sample(name, dist.Normal(0 * mean, 1))
            else:
                z = numpyro.sample(name, dist.Normal(mean, sd))
            params[name] = inverse(centre + step * z)
            terms = {"Intercept": centre + step * (grand - gap / 2), "group[T.young]": step * gap}
            terms |= {"sd older": step * sds[0], "sd young": step * sds[1]}
            for term, value in terms.items():
                numpyro.deterministic(f"{name}: {term}", value)
        numpyro.factor("answers", f(params).sum())

    kernel = NUTS(joint, init_strategy=init_to_median, target_accept_prob=0.85)
    chain = MCMC(kernel, num_warmup=300, num_samples=draws, progress_bar=False)
    compiling = []
    listen = lambda event, took, **_: compiling.append(took * ("/compile/" in event))  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listen)
    start = time.perf_counter()
    with jax.numpy_rank_promotion("allow"):
        chain.run(jax.random.key(0))
    found = {k: np.asarray(x) for k, x in chain.get_samples().items() if ":" in k}
    jax.monitoring.unregister_event_duration_listener(listen)
    return found, time.perf_counter() - start - sum(compiling)


def fitted(people, model=MODEL):
    start = time.perf_counter()
    population = jr.fit_population(model, people)
    assert population.status == "ok", population.message
    return population, time.perf_counter() - start


def main():
    people = study()
    cold = fitted(people)[1]
    population, ours = fitted(people)
    theirs, slow = nuts(people, 700)
    each = [
        [effective_sample_size(x.reshape(chains, -1)) for x in draws]
        for draws, chains in ((population.samples.to_numpy().T, CHAINS), (theirs.values(), 1))
    ]
    print(f"40 people: {ours:.1f} s ({cold:.1f} s cold); NUTS {slow:.0f} s, compiled")
    for name, pick in (("fewest", np.min), ("median", np.median)):
        a, b = map(pick, each)
        print(f"  {name} effective {a:.0f} and {b:.0f}: {a / ours / (b / slow):.1f}x  (target 20x)")
    large = fitted(study(each=200))[1]
    print(f"400 people: {large:.0f} s, {large / ours:.1f} times as long  (target 12)")
    varying = jr.read_trials(ages.study(ages.ROWS["halved"], 0))
    print(f"40 people who vary, cold: {fitted(varying, 'correction-independent')[1]:.0f} s")


if __name__ == "__main__":
    main()

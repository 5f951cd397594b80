"""Write simulated people for doll2011.toml into this folder. Their genotypes have no effect."""

import numpy as np
import pandas as pd

from trialwise import simulate_selection

rng = np.random.default_rng(0)
n = 74
people = pd.DataFrame(
    {
        "participant_id": [f"sub-{number:02}" for number in range(1, n + 1)],
        "comt": rng.choice(["Val/Val", "Val/Met", "Met/Met"], n, p=[0.36, 0.48, 0.16]),
        "drd2": rng.choice(["C/C", "C/T", "T/T"], n, p=[0.325, 0.49, 0.185]),
        "darpp32": rng.choice(["C/C", "C/T", "T/T"], n, p=[0.15, 0.475, 0.375]),
    }
)
parameters = people.assign(
    alpha_gain=rng.uniform(0.05, 0.4, n),
    alpha_loss=rng.uniform(0.05, 0.4, n),
    gamma=rng.lognormal(np.log(5), 0.3, n),
    alpha_ia=6 ** rng.random(n),
    alpha_id=6 ** rng.random(n),
)
people.to_csv("simulated_people.csv", index=False)
simulate_selection(parameters, "instructed_bias", seed=rng).to_csv(
    "simulated_trials.csv", index=False
)

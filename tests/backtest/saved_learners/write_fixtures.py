"""Add saved live learners, and the predictions that they went on to make, to an archive.

    NUMBA_DISABLE_JIT=1 python write_fixtures.py 0.3.0   # all but the cases named compiled-*
    python write_fixtures.py 0.3.0                       # those cases

Run it with that release installed, from a temporary copy of this directory, since a saved learner
holds the path of a user's file. With `format-N` as the argument it uses `live.save`, and also
writes identifiers.json. Python 3.11 must be able to run this file.
"""

import json
import os
import pickle
import sys
import types
import zipfile
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np

import simlab

DIRECTORY = Path(__file__).parent
USER_FILE = DIRECTORY / "user_learners.py"
SQUARED = {"loss": "squared", "label_range": [-1, 1]}
LIPSCHITZ = {**SQUARED, "function_class": {"type": "lipschitz", "constant": 1}}
LINEAR = {**SQUARED, "function_class": "linear"}
BUILT_INS = {  # the dimension, and the arguments of simlab.learner
    **dict.fromkeys(["constant", "last_label", "dyadic_tree", "growing_tree", "river"], (1, {})),
    **dict.fromkeys(["auto", "forgetting_ridge", "nearest_neighbours", "additive_tree"], (3, {})),
    **dict.fromkeys(["ml_poly", "adahedge", "follow_the_leader"], (3, {"experts": True})),
    **dict.fromkeys(["hedge", "fixed_share"], (3, {"function_class": "experts"})),
    **dict.fromkeys(["aar", "kernel_aar", "gradient_descent", "defensive"], (2, LINEAR)),
    "aggregating": (1, LIPSCHITZ),
}
LINEAR_REGRESSION = "linear_model.LinearRegression"
RIVER_MODELS = {
    "tree": {"type": "tree.HoeffdingTreeRegressor", "grace_period": 10},
    "embedding": [
        {"type": "feature_extraction.RandomTreesEmbedding", "height": 2},
        LINEAR_REGRESSION,
    ],
    "union": [
        {
            "type": "compose.TransformerUnion",
            "args": ["preprocessing.StandardScaler", "feature_extraction.PolynomialExtender"],
        },
        {"type": "preprocessing.TargetStandardScaler", "regressor": LINEAR_REGRESSION},
    ],
}


def run_calls(live, calls):
    """Make each call, a method's name and its arguments, and return the predictions."""
    results = [getattr(live, method)(*arguments) for method, *arguments in calls]
    return [result for result in results if result is not None]


def create_script():
    """Return a module as Python would make it from `python user_learners.py`."""
    module = types.ModuleType("__main__")
    module.__file__ = str(USER_FILE)
    exec(compile(USER_FILE.read_bytes(), USER_FILE, "exec"), vars(module))
    return module


def create_numeric_case(spec, dimension=1, **arguments):
    """Return a trained learner and its next calls. Labels come late, out of order, or never."""
    rng, calls = np.random.default_rng(0), []
    for _ in range(16):
        examples = rng.random((3, dimension)).round(3).tolist()
        calls += [["predict", x] for x in examples]
        labels = [0.7 * x[0] + 0.3 * rng.random() for x in examples]
        calls += [["update", examples[index], labels[index]] for index in (2, 0, 1)]
    del calls[11]
    live = simlab.learner(spec, **arguments)
    run_calls(live, calls[:69])  # which leaves two labels awaited
    return live, calls[69:]


def create_table_case(spec, shops, **keys):
    """Return the learner of a backtest with lags, a category and awaited labels, and its calls."""
    rng = np.random.default_rng(0)
    days = np.arange("2024-01-01", "2024-03-10", dtype="datetime64[D]")
    rows = [
        {"date": str(day), "shop": shop, "sky": str(rng.choice(["sun", "rain"])), "price": price}
        | {"sales": float(size * (200 - 100 * price + 3 * day.item().weekday() + rng.random()))}
        for day in days
        for shop, size in shops.items()
        for price in [rng.random()]  # No naive rule can predict its effect.
    ]
    past, future = rows[: 60 * len(shops)], rows[60 * len(shops) :]
    table = {"type": "replay", "time": "date", "label": "sales", "lags": ["1d", "7d"]}
    table |= {"calendar": ["weekday"], "data": {key: [row[key] for row in past] for key in rows[0]}}
    table |= {"example": ["price"], **keys}
    table |= {"series": "shop"} if len(shops) > 1 else {}
    if spec != "auto":  # With categories it would keep its rounds.
        table["example"], future[-3]["sky"] = ["price", "sky"], "fog"
    live = simlab.learner(simlab.play({"adversary": table, "learners": {"it": spec}}))
    calls = []
    for start in range(0, len(future), len(shops)):
        day = future[start : start + len(shops)]
        calls += [["predict", row] for row in day] + [["update", row, row["sales"]] for row in day]
    run_calls(live, calls[: 3 * len(shops)])
    return live, calls[3 * len(shops) :]


def list_cases(script, has_dated_rows=True):
    """Return a function that creates each case, by name."""
    numeric, trained = create_numeric_case, script.WithLambdas(rate=0.3)
    trained.level, trained.unused = 0.9, lambda: trained.level
    cases = {name: partial(numeric, name, d, **keys) for name, (d, keys) in BUILT_INS.items()}
    for name, model in RIVER_MODELS.items():
        cases[f"river-{name}"] = partial(numeric, {"type": "river", "model": model}, 2)
    cases |= {
        "unstarted": lambda: (simlab.learner("dyadic_tree"), [["update", 1, 1], ["predict", 1]]),
        "nested": partial(numeric, {"type": "ml_poly", "of": ["last_label", "river"]}),
        "file": partial(numeric, f"{USER_FILE}:Smoother"),
        "file-delegating": partial(numeric, f"{USER_FILE}:Delegating"),
        "file-lambdas": partial(numeric, f"{USER_FILE}:WithLambdas"),
        "script": partial(numeric, script.Smoother),
        "script-lambdas": partial(numeric, script.WithLambdas),
        "compiled-file": partial(numeric, f"{USER_FILE}:Histogram"),
        "compiled-lambdas": partial(numeric, script.WithNumbaFunction),
        "compiled-script": partial(numeric, script.Histogram),
        "compiled-dyadic_tree": partial(numeric, "dyadic_tree"),
    }
    if has_dated_rows:
        cases |= {
            "script-instance": partial(numeric, trained),
            "table-auto": partial(create_table_case, "auto", {"north": 1}),
            "series-tree": partial(create_table_case, "additive_tree", {"north": 1, "south": 3}),
            "series-auto": partial(create_table_case, "auto", {"north": 1, "south": 3}),
            "series-ridge": partial(
                create_table_case, "forgetting_ridge", {"north": 1, "south": 3}
            ),
        }
    return cases


def write_archive(version):
    script = sys.modules["__main__"] = create_script()
    is_compiling = "NUMBA_DISABLE_JIT" not in os.environ
    with zipfile.ZipFile(DIRECTORY / f"{version}.zip", "a", zipfile.ZIP_DEFLATED) as archive:
        for name, create_case in list_cases(script, version != "0.2.0").items():
            if name.startswith("compiled") != is_compiling:
                continue
            live, calls = create_case()
            if version.startswith("format"):
                live.save(DIRECTORY / "saved")
                data = (DIRECTORY / "saved").read_bytes()
            else:
                needs_cloudpickle = name.endswith(("lambdas", "instance", "compiled-script"))
                data = (cloudpickle if needs_cloudpickle else pickle).dumps(live)
            archive.writestr(f"{name}.saved", data)
            archive.writestr(f"{name}.json", json.dumps([calls, run_calls(live, calls)]))
    if version.startswith("format"):
        from simlab.backtest.saving.table import get_table

        names = {identifier: list(entry.attributes) for identifier, entry in get_table().items()}
        (DIRECTORY / "identifiers.json").write_text(json.dumps(names) + "\n")


if __name__ == "__main__":
    this_module = sys.modules["__main__"]  # which must outlive its replacement
    write_archive(sys.argv[1])

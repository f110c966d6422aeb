"""Verdicts on synthetic results with known true values."""

import math

import numpy as np
import pytest
from synthetic import make_results

HORIZON_AXIS = {"horizon": [100, 1000, 10000]}
REPLICATE_NOISE = [-3, 1, 2, -1, 3, -2]  # mean 0; the 99% interval of the mean is ±3.90


def make_noisy_learner(level, scale=1):
    return lambda game: level + scale * REPLICATE_NOISE[game["replicate"]]


@pytest.fixture
def evaluate_claims(tmp_path):
    def get_outcomes(learners, *claims, **options):
        claims = [{"learner": "a", **claim} for claim in claims]
        results = make_results(tmp_path, learners, expect=claims, **{"replicates": 6} | options)
        return [verdict.outcome for verdict in results.verdicts]

    return get_outcomes


@pytest.mark.parametrize(
    ("claim", "outcome", "negated"),
    [
        ({"at_most": 104}, "held", "FAILED"),
        ({"at_most": 103.8}, "UNDECIDED", "UNDECIDED"),
        ({"at_most": 96.2}, "UNDECIDED", "UNDECIDED"),
        ({"at_most": 96}, "FAILED", "held"),
        ({"at_least": 96}, "held", "FAILED"),
        ({"at_least": 104}, "FAILED", "held"),
        ({"at_least": 90, "at_most": 104}, "held", "FAILED"),
        ({"at_least": 90, "at_most": 101}, "UNDECIDED", "UNDECIDED"),
        ({"near": 101, "tolerance": 5}, "held", "FAILED"),
        ({"near": 101, "tolerance": 4}, "UNDECIDED", "UNDECIDED"),
        ({"near": 100, "tolerance": 2}, "UNDECIDED", "UNDECIDED"),
        ({"near": 104, "tolerance": 3}, "UNDECIDED", "UNDECIDED"),
        ({"near": 110, "tolerance": 3}, "FAILED", "held"),
        ({"below": "behind"}, "held", "FAILED"),
        ({"below": "twin"}, "FAILED", "held"),
        ({"below": "opposite"}, "UNDECIDED", "UNDECIDED"),
        ({"below": "twin", "factor": 1.5}, "held", "FAILED"),
        ({"below": "behind", "factor": 0.5}, "FAILED", "held"),
        ({"below": "behind", "margin": -0.05}, "held", "FAILED"),
        ({"below": "behind", "margin": -0.2}, "FAILED", "held"),
        ({"matches": "twin", "tolerance": 0}, "held", "FAILED"),
        ({"matches": "behind", "tolerance": 0.05}, "FAILED", "held"),
        ({"matches": "opposite", "tolerance": 2}, "UNDECIDED", "UNDECIDED"),
        ({"of": "learner_loss", "near": 200, "tolerance": 4}, "held", "FAILED"),
        ({"of": "mistakes", "at_most": 5}, "UNDECIDED", "UNDECIDED"),
    ],
)
def test_claim_and_negation_have_expected_outcomes(evaluate_claims, claim, outcome, negated):
    learners = {
        "a": make_noisy_learner(100),
        "twin": make_noisy_learner(100),
        "behind": make_noisy_learner(100.1),  # 0.1 is detectable only by a paired test
        "opposite": make_noisy_learner(101, -1),
    }
    assert evaluate_claims(learners, claim, claim | {"holds": False}) == [outcome, negated]


def make_random_learner(regret, checksum=None):
    return lambda game: {"regret": regret, "drew_random": True, "predictions_checksum": checksum}


def test_one_replicate_decides_only_deterministic_game(evaluate_claims):
    claims = {"near": 100, "tolerance": 1}, {"near": 102, "tolerance": 1}, {"at_least": 101}
    assert evaluate_claims({"a": lambda game: 100}, *claims, replicates=1) == [
        "held",
        "FAILED",
        "FAILED",
    ]
    unknown = {"a": lambda game: {"regret": 100, "drew_random": None}}
    for learners in ({"a": make_random_learner(100)}, unknown):
        actual = evaluate_claims(
            learners, *claims, {"exponent": [-1, 1]}, replicates=1, axes=[HORIZON_AXIS]
        )
        assert actual == ["UNDECIDED"] * 4


def test_one_replicate_decides_match_of_identical_predictions(evaluate_claims):
    learners = {
        "a": make_random_learner(5, 1),
        "twin": make_random_learner(5, 1),
        "tied": make_random_learner(5, 2),
    }
    learners["elsewhere"] = make_random_learner(6, 1)  # Same predictions, different labels.
    claims = [{"matches": other, "tolerance": 2} for other in ("twin", "tied", "elsewhere")]
    assert evaluate_claims(learners, *claims, replicates=1) == ["held", "UNDECIDED", "UNDECIDED"]


def test_few_tied_random_games_do_not_imply_zero_variance(evaluate_claims):
    claims = {"at_most": 5.1}, {"at_most": 10}, {"log_slope": [None, 0.1]}
    options = {"axes": [HORIZON_AXIS]}
    actual = evaluate_claims({"a": make_random_learner(5)}, *claims, replicates=3, **options)
    assert actual == ["UNDECIDED", "held", "UNDECIDED"]
    assert (
        evaluate_claims({"a": make_random_learner(5)}, *claims, replicates=8, **options)
        == ["held"] * 3
    )


def test_failed_game_makes_claim_undecided(evaluate_claims):
    learners = {
        "a": lambda game: 1,
        "b": lambda game: None if game["replicate"] == 3 and game["horizon"] == 100 else 50,
        "c": lambda game: None,
    }
    actual = evaluate_claims(
        learners,
        {"below": "b"},
        {"below": "b", "where": {"horizon": 1000}},
        {"learner": "b", "exponent": [-1, 1]},
        {"learner": "c", "at_most": 5},
        {"learner": "c", "at_most": 5, "holds": False},
        axes=[HORIZON_AXIS],
    )
    assert actual == ["UNDECIDED", "held", "UNDECIDED", "UNDECIDED", "UNDECIDED"]


def test_claim_covers_every_sweep_point_selected_by_where(tmp_path):
    claims = [
        {"learner": "a", "at_most": 15, "says": "It stays low."},
        {"learner": "a", "at_most": 15, "where": {"p.rate": [0, 0.1]}},
        {"learner": "a", "below": "a", "against": {"p.rate": 0.5}},
        {"learner": "a", "below": "a", "against": {"p.rate": 0.1}},
        {"learner": "a", "below": "a", "against": {"p.rate": 0}, "where": {"p.rate": 0}},
    ]
    axes = [{"p.rate": [0, 0.1, 0.5]}, {"kind": [None, "x"]}]
    verdicts = make_results(tmp_path, {"a": lambda g: 100 * g["p.rate"]}, axes, 2, claims).verdicts
    assert [verdict.held for verdict in verdicts] == [False, True, True, False, False]
    assert verdicts[0].text.startswith(
        "It stays low. a's regret is at most 15. At 2 of 6 sweep points; "
        "worst at rate = 0.5, kind = null"
    )


def test_claim_must_hold_at_worst_end_of_bracket(evaluate_claims):
    def make_bracketed_learner(regret, best=100):
        return lambda game: {"regret": regret, "best_loss": best, "best_loss_gap": 10}

    learners = {
        "a": make_bracketed_learner(50),
        "same": make_bracketed_learner(51),
        "other": make_bracketed_learner(51, best=90),
    }
    actual = evaluate_claims(
        learners,
        {"at_most": 55},
        {"at_most": 60},
        {"at_least": 55},
        {"at_least": 50},
        {"near": 50, "tolerance": 6},
        {"below": "same"},  # one stream, so the unknown infimum cancels
        {"below": "other"},
    )
    assert actual == ["UNDECIDED", "held", "UNDECIDED", "held", "UNDECIDED", "held", "UNDECIDED"]


def test_rate_claims_have_expected_outcomes(evaluate_claims):
    learners = {
        "a": lambda game: game["horizon"] ** 0.5,
        "log": lambda game: 5 * math.log(game["horizon"]),
        "square": lambda game: math.log(game["horizon"]) ** 2,
        "late": lambda game: -1 if game["horizon"] == 100 else game["horizon"] ** 0.5,
        "wild": lambda game: game["horizon"] ** 0.5 + make_noisy_learner(0, 3)(game),
    }
    actual = evaluate_claims(
        learners,
        {"exponent": [0.49, 0.51]},
        {"exponent": [0.51, None]},
        {"learner": "log", "log_slope": [4.9, 5.1]},
        {"learner": "square", "log_exponent": [1.9, 2.1]},
        {"learner": "late", "exponent": [0.4, 0.6]},
        {"learner": "late", "exponent": [0.4, 0.6], "where": {"horizon": [1000, 10000]}},
        {"learner": "wild", "exponent": [0.45, 0.55]},
        axes=[HORIZON_AXIS],
    )
    assert actual == ["held", "FAILED", "held", "held", "UNDECIDED", "held", "UNDECIDED"]


@pytest.mark.parametrize(
    ("game", "is_violated"),
    [
        ({"regret": 10, "bound": 10}, False),
        ({"regret": 10 + 1e-10, "bound": 10}, False),
        ({"regret": 10.001, "bound": 10}, True),
        ({"regret": 9, "best_loss_gap": 2, "bound": 10}, False),
        ({"regret": 11, "best_loss_gap": 2, "bound": 10}, True),
        ({"regret": 2e-9, "best_loss": 1e-8, "bound": 1e-9}, True),
        ({"regret": 1e6}, False),
    ],
)
def test_one_game_violates_deterministic_bound(evaluate_claims, game, is_violated):
    learners = {"a": lambda g: game if g["replicate"] == 4 else {"regret": 0, "bound": 10}}
    assert evaluate_claims(learners) == ["BROKEN BOUND"] * is_violated


def test_expected_bound_violation_requires_enough_replicates(evaluate_claims):
    def make_bounded_learners(bound, regret):
        metadata = {"bound": bound, "bound_in_expectation": True, "least_loss": 0}
        return {"a": lambda g: {"regret": regret(g)} | metadata}

    def compute_high_regret(game):
        return 480 + 20 * (game["replicate"] % 2)

    for replicates, outcome in {1: "UNDECIDED", 2: "UNDECIDED", 10: "BROKEN BOUND"}.items():
        assert evaluate_claims(
            make_bounded_learners(1, compute_high_regret), replicates=replicates
        ) == [outcome]
    assert evaluate_claims(make_bounded_learners(10, make_noisy_learner(11))) == []
    assert evaluate_claims(make_bounded_learners(10, lambda game: 11), replicates=2) == []
    assert evaluate_claims(make_bounded_learners(10, make_noisy_learner(30))) == ["UNDECIDED"]

    # A learner with a Bernoulli(0.5) loss in each of 1,000 rounds; its bound equals its mean.
    rng = np.random.default_rng(0)
    tight = make_bounded_learners(500, lambda game: rng.binomial(1000, 0.5))
    axes = [{"seed": list(range(100))}, {"replicates": [1, 2, 10]}]
    assert evaluate_claims(tight, axes=axes, checkpoints=1) == []


EPSILON = 1e-6


@pytest.mark.parametrize("replicates", [5])
def test_marginally_false_claim_rarely_holds(tmp_path, replicates):
    """Regret on uniform binary labels is skewed like |Z|; `a` has mean √T and `b` mean 1 + √T.

    Each claim holds with probability at most 2.5%, so the fraction over 200 seeds exceeds 5% with
    probability about 1%.
    """
    rng = np.random.default_rng(replicates)

    def make_skewed_learner(scale, shift=0):
        def make_record(game):
            size = scale(game["horizon"])
            noise = abs(rng.normal()) / math.sqrt(2 / math.pi)
            return {"regret": shift + size * noise, "drew_random": True}

        return make_record

    learners = {
        "a": make_skewed_learner(math.sqrt),
        "b": make_skewed_learner(math.sqrt, 1),
        "log": make_skewed_learner(math.log),
    }
    means = [
        {"at_most": 10 - EPSILON},
        {"at_least": 10 + EPSILON},
        {"at_least": -100, "at_most": 10 - EPSILON},
        {"near": -90 - EPSILON, "tolerance": 100},
        {"near": 10, "tolerance": EPSILON, "holds": False},
        {"below": "b", "margin": -1 - EPSILON},
        {"below": "b", "margin": -1 + EPSILON, "holds": False},
        {"matches": "b", "tolerance": 1 - EPSILON},
    ]
    rates = [
        {"exponent": [0.5 + EPSILON, 5]},
        {"exponent": [None, 0.5 - EPSILON]},
        {"learner": "log", "log_exponent": [-20, 1 - EPSILON]},
        {"learner": "log", "log_slope": [-20, 1 - EPSILON]},
    ]
    seeds = list(range(200))
    claims = [
        {"learner": "a", **claim, "where": {"seed": seed} | ({"horizon": 100} if is_mean else {})}
        for is_mean, kinds in ((True, means), (False, rates))
        for claim in kinds
        for seed in seeds
    ]
    axes = [{"seed": seeds}, {"horizon": [100, 10000]}]
    verdicts = make_results(tmp_path, learners, axes, replicates, claims, checkpoints=1).verdicts
    held = np.reshape([verdict.held for verdict in verdicts], (-1, len(seeds))).mean(axis=1)
    assert held.max() <= 0.05, held


def test_claims_accept_formulas(tmp_path):
    def make_record(game):
        mistakes = game["m"] * (1 + game["replicate"])  # This variance requires a paired test.
        return {"regret": math.sqrt(mistakes * game["horizon"]), "mistakes": mistakes}

    claims = {
        "held": [
            {"at_most": "1.01*sqrt(M*T)"},
            {"at_least": "sqrt(M*T)/4", "at_most": 5000},
            {"at_most": "sqrt(T)", "where": {"m": 16}, "holds": False},
            {"exponent": [0.3, 0.7], "against": "M"},
            {"exponent": [0.7, 1.3], "against": "sqrt(M)", "where": {"horizon": 100}},
        ],
        "FAILED": [{"at_most": "0.99*sqrt(M*T)"}, {"exponent": [0.8, 1], "against": "M"}],
        "UNDECIDED": [
            {"at_most": "log(M - 1)", "where": {"m": 1}},
            {"exponent": [0, 1], "against": "L", "where": {"horizon": 100}},
            {"exponent": [0, 1], "against": "M - 3.5"},
        ],
    }
    expect = [{"learner": "a", **claim} for group in claims.values() for claim in group]
    axes = [{"horizon": [100, 10000]}, {"m": [1, 4, 16]}]
    verdicts = make_results(tmp_path, {"a": make_record}, axes, 6, expect).verdicts
    assert [verdict.outcome for verdict in verdicts] == [
        name for name in claims for _ in claims[name]
    ]
    assert "at most 1.01*sqrt(M*T) (18.1 against 18.2)" in str(verdicts[0])


def test_claims_accept_statistics_and_parameters(tmp_path):
    def make_record(game):
        variance = game["function_class.variation"] * (1 + game["replicate"])
        partial = None if game["replicate"] == 2 else variance
        return {"regret": 3 * math.sqrt(variance), "variance": variance, "partial": partial}

    cases = [
        ({"at_most": "3.01*sqrt(variance)"}, "held", ""),
        ({"at_most": "2.99*sqrt(variance)"}, "FAILED", ""),
        ({"at_least": "loss.quantile * 4 * sqrt(function_class.variation)"}, "held", ""),
        ({"exponent": [0.49, 0.51], "against": "variance"}, "held", ""),
        ({"exponent": [0.6, 1], "against": "function_class.variation"}, "FAILED", ""),
        ({"at_most": "partial"}, "UNDECIDED", "partial has no value in 1 of its 6 games"),
        ({"exponent": [0, 1], "against": "partial"}, "UNDECIDED", "no value in 3 of its 18 games"),
        ({"at_most": "sqrt(varaince)"}, "UNDECIDED", "Did you mean 'variance'?"),
        ({"exponent": [0, 1], "against": "varaince"}, "UNDECIDED", "Did you mean 'variance'?"),
    ]
    results = make_results(
        tmp_path,
        {"a": make_record},
        [{"function_class.variation": [1, 4, 16]}],
        6,
        [{"learner": "a", **claim} for claim, _, _ in cases],
        statistics=["variance", "partial"],
        loss={"type": "pinball", "quantile": 0.5},
    )
    for verdict, (_, outcome, text) in zip(results.verdicts, cases, strict=True):
        assert verdict.outcome == outcome, verdict.text
        assert text in verdict.text

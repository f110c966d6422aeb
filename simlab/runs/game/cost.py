"""Estimation of a game's cost from declared component costs, without starting or compiling."""

from collections.abc import Iterable

from simlab.core.cost import Cost, ExecutionProfile
from simlab.plugins.adversary import is_committed
from simlab.plugins.overrides import overrides_method
from simlab.plugins.searching import DEFAULT_TRIALS, SearchingAdversary
from simlab.scenario.setup import REFERENCE_LEARNER, Setup
from simlab.search.trials import needs_search
from simlab.spaces.labels import count_outputs

type CostBreakdown = dict[str, Cost]
"""The costs of the kernel, the learner and the best loss, in that order, keyed by display name."""


def estimate_game_costs(setup: Setup, learners: Iterable[str]) -> dict[str, CostBreakdown]:
    """Return the cost breakdown of one game of `setup` for each of `learners`."""
    scenario, adversary = setup.scenario, setup.scenario.adversary
    game = setup.build_game(started=False, delayed=setup.has_label_delays)
    is_observing = overrides_method(adversary.plugin, "observe")
    can_batch = is_committed(adversary.plugin, "label") and not is_observing
    is_compiled = hasattr(adversary.plugin, "__check_level__")
    profile = ExecutionProfile(single=not (can_batch or is_compiled))
    copies = 1 + scenario.record.rounds + bool(scenario.predictor) / 2
    per_round = Cost(6e-8, 28) * (game.dimension + count_outputs(game)) * copies
    per_round += Cost(3e-6, 150) * game.exact
    if profile.single:
        per_round += Cost(2e-6, 0, "Commit the labels, or mark the adversary @simlab.compiled.")
    kernel, costs = per_round * game.horizon, {}
    if reference_setup := setup.get_reference_setup():
        (reference_costs,) = estimate_game_costs(reference_setup, [REFERENCE_LEARNER]).values()
        reference_kernel, reference_learner, _ = reference_costs.values()
        kernel += reference_kernel + reference_learner
    if scenario.predictor:
        predictor = scenario.predictor.build(game)
        has_examples = predictor.sees_examples or is_committed(adversary.plugin, "example")
        is_precomputed = predictor.has_table() and has_examples
        profile = ExecutionProfile(profile.single, predictor.rough_mistakes(), is_precomputed)
        if predictor.lazy:
            forecast_count, hint = profile.mistakes, "A wider `metric` renews fewer forecasts."
        else:
            forecast_count, hint = game.horizon, "Set `lazy: true`."
        forecast_count = 0 if is_precomputed else forecast_count
        kernel += Cost(forecast_count * predictor.rough_seconds(), 0, hint)
    best = game.function_class.rough_cost(setup.checkpoints)
    for name in learners:
        spec, search = scenario.learners[name], Cost()
        is_fast = hasattr(spec.plugin, "__check_level__") or overrides_method(spec.plugin, "play")
        learner_profile = profile if is_fast else profile._replace(single=True)
        learner = spec.build(game).rough_cost(learner_profile)
        if needs_search(setup):
            role = "adversary" if issubclass(adversary.plugin, SearchingAdversary) else "predictor"
            trial = kernel + learner + game.function_class.rough_cost([game.horizon])
            seconds = (getattr(scenario, role).keys["trials"] or DEFAULT_TRIALS) * (
                3e-4 + trial.seconds
            )
            search = Cost(seconds, 0, f"Lower `{role}.trials`.")
        costs[name] = {
            "the adversary, the Predictor and the kernel": kernel + search,
            f"learner {name!r}" + (f" ({spec.name})" if spec.name != name else ""): learner,
            f"the best loss of the class {scenario.function_class.name}": best,
        }
    return costs

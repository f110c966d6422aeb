"""Tests of overrides by dotted path, and of their interaction with defaults and sweeps."""

import pytest

import simlab
from simlab.learners.restarts.restart import Restart
from simlab.scenario.assignments import as_yaml, parse_axis, parse_setting
from simlab.scenario.study import load_study

SCENARIO = {
    "horizon": 10,
    "function_class": "monotone",
    "adversary": "stochastic",
    "predictor": "perfect",
    "learners": {"x": "restart"},
}


def load_scenarios(settings=None, sweep=None):
    return [point.setup.scenario for point in load_study(SCENARIO, settings, sweep).iter_points()]


def test_override_under_swept_key_applies_to_every_point():
    scenarios = load_scenarios({"loss.quantile": 0.9}, {"loss": ["pinball"], "seed": [1, 2]})
    assert [scenario.loss.keys["quantile"] for scenario in scenarios] == [0.9, 0.9]


def test_override_applies_to_default_subcomponent():
    (scenario,) = load_scenarios({"learners.x.base.variation": 3})
    base = scenario.learners["x"].keys["base"]
    assert (base.name, base.keys["variation"]) == ("rank_tree", 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("predictor.metric.epsilon", "not a parameter of zero_one.*epsilon_ball"),
        ("loss.quantile", "not a parameter of absolute.*pinball"),
        ("noise.std", "`type` is missing.*gaussian, laplace, uniform"),
    ],
)
def test_misplaced_parameter_error_names_matching_component(name, message):
    with pytest.raises(simlab.InputError, match=message):
        load_scenarios({name: 0.1})


@pytest.mark.parametrize("axis", ["horizon=1,024", "learners.x.epsilon=0,05"])
def test_ambiguous_comma_in_number_is_rejected(axis):
    with pytest.raises(simlab.InputError, match="is ambiguous"):
        load_scenarios(sweep=dict([parse_axis(axis)]))


def test_none_values_select_defaults():
    (scenario,) = load_scenarios({"timing": None, "record": None, "noise": "None"})
    assert (scenario.timing.label_delay, scenario.record.checkpoints) == (0, 32)
    assert scenario.noise is None


def test_directory_and_no_break_space_errors_name_cause(tmp_path):
    with pytest.raises(simlab.InputError, match="is a directory"):
        load_study(tmp_path)
    (tmp_path / "game.yaml").write_text("horizon:\xa010\nseed: 1\n", encoding="utf-8")
    with pytest.raises(simlab.InputError, match="no-break space"):
        load_study(tmp_path / "game.yaml")


def test_parameter_of_component_instance_can_be_swept():
    game = SCENARIO | {"learners": {"x": Restart(epsilon=0.5)}}
    study = load_study(game, sweep={"learners.x.base.variation": [1, 2]})
    params = [point.setup.scenario.learners["x"].keys for point in study.iter_points()]
    assert [(k["epsilon"], k["base"].keys["variation"]) for k in params] == [(0.5, 1), (0.5, 2)]


def test_swept_values_are_normalized_to_column_types():
    study = load_study(SCENARIO, sweep={"horizon": ["4", 8], "seed": [1, 2**70]})
    assert study.axes == [{"horizon": [4, 8]}, {"seed": ["1", str(2**70)]}]
    with pytest.raises(simlab.InputError, match="not a number of rounds"):
        load_scenarios(sweep={"horizon": [4, None]})


def test_element_of_default_list_can_be_overridden():
    (scenario,) = load_scenarios(
        {"label_range.1": 2, "adversary": "stochastic", "adversary.bounds.0": -1}
    )
    assert scenario.label_range == (0, 2)
    assert scenario.adversary.keys["bounds"] == (-1, 1)


def test_partial_label_range_override_keeps_inferred_endpoint():
    table = {
        "type": "replay",
        "data": {"x": [1, 2, 3], "y": [5, 7, 6]},
        "example": "x",
        "label": "y",
    }
    study = load_study({"adversary": table, "learners": {"a": "constant"}}, {"label_range.1": 9})
    assert next(study.iter_points()).setup.label_range == (5, 9)


@pytest.mark.parametrize("text", ["1e3", "1e-3", "−1", "nUll", "no", "", "two\nlines", "it's"])
def test_string_survives_yaml_round_trip(text):
    value = {"columns": [text], text: 1}
    line = as_yaml(frozendict(value))
    assert "\n" not in line
    assert parse_setting(f"learners.a={line}") == ("learners.a", value)

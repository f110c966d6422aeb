"""Tests of sweep axes from the scenario and from the command line."""

import shlex

import numpy as np
import pytest

import simlab
from simlab.cli.running import read_study
from simlab.scenario.assignments import parse_axis, parse_setting
from simlab.scenario.study import load_study

BASE_SCENARIO = {
    "horizon": 50,
    "function_class": {"type": "lipschitz", "constant": 1},
    "adversary": "stochastic",
    "predictor": {"type": "faulty", "error_rate": 0},
    "learners": {"v1.0": "restart"},
}
GROUPED_SWEEP = {"together": {"horizon": [10, 20, 40], "function_class.constant": [1, 2, 4]}}


def expand_sweep(sweep_spec, **options):
    return [
        point.values
        for point in load_study(BASE_SCENARIO | {"sweep": sweep_spec}, **options).iter_points()
    ]


def test_sweep_expands_to_cartesian_product():
    sweep = {"horizon": np.array([10, 20]), "learners.v1.0.epsilon": [0, 0.5], "replicates": [1, 3]}
    study = load_study(BASE_SCENARIO, sweep=sweep)
    assert study.game_count == 16
    assert len({tuple(point.values.values()) for point in study.iter_points()}) == 8
    for values, setup, *_ in study.iter_points():
        epsilon = setup.scenario.learners["v1.0"].keys["epsilon"]
        assert list(values.values()) == [setup.horizon, epsilon, setup.scenario.replicates]


@pytest.mark.parametrize(
    ("range_spec", "values"),
    [
        ({"from": 1024, "to": 65536, "factor": 4}, [1024, 4096, 16384, 65536]),
        ({"from": 0.001, "to": 2, "factor": 10}, [0.001, 0.01, 0.1, 1]),
        ({"from": 8, "to": 1, "factor": 0.5}, [8, 4, 2, 1]),
        ({"from": 0, "to": 0.3, "step": 0.1}, [0, 0.1, 0.2, 0.3]),
    ],
)
def test_range_expands_up_to_inclusive_endpoint(range_spec, values):
    assert expand_sweep({"function_class.constant": range_spec}) == [
        {"function_class.constant": v} for v in values
    ]


def test_command_line_values_are_parsed_as_yaml():
    assert parse_setting("horizon=1e4") == ("horizon", 10000)
    assert parse_setting("name=[bold]: 1") == ("name", "[bold]: 1")
    assert (
        parse_axis("a=1e-3,10_000, no")
        == parse_axis("a=[1e-3,1e4,no]")
        == ("a", [0.001, 10000, "no"])
    )
    assert parse_axis("a={type: x, b: 1},y") == ("a", [{"type": "x", "b": 1}, "y"])
    assert parse_axis("a={from: 1, to: 4, factor: 2}") == ("a", {"from": 1, "to": 4, "factor": 2})


def test_command_line_replaces_and_removes_axes():
    sweep_spec = {"horizon": [10, 20], "predictor.error_rate": [0, 1]}
    options = {
        "sweep": {"horizon": [5], "seed": [1, 2]},
        "overrides": {"predictor.error_rate": 0.5},
    }
    assert expand_sweep(sweep_spec, **options) == [
        {"horizon": 5, "seed": 1},
        {"horizon": 5, "seed": 2},
    ]
    assert expand_sweep(sweep_spec, overrides={"predictor": "perfect"}) == [
        {"horizon": 10},
        {"horizon": 20},
    ]


def test_grouped_keys_stay_paired_under_overrides():
    def list_pairs(**options):
        return [tuple(values.values()) for values in expand_sweep(GROUPED_SWEEP, **options)]

    assert list_pairs() == [(10, 1), (20, 2), (40, 4)]
    assert list_pairs(overrides={"horizon": 20}) == [(20, 2)]
    assert list_pairs(sweep={"horizon": [10, 40]}) == [(10, 1), (40, 4)]
    with pytest.raises(simlab.InputError, match="is grouped with"):
        list_pairs(overrides={"horizon": 30})


def test_swept_components_are_formatted_as_strings():
    values = expand_sweep({"loss": ["squared", {"type": "pinball", "quantile": 0.9}]})
    assert values == [{"loss": "squared"}, {"loss": "{type: pinball, quantile: 0.9}"}]


def test_claim_on_removed_points_is_skipped_with_note():
    claim = {"learner": "v1.0", "at_most": 1, "where": {"horizon": 20}}
    scenario = BASE_SCENARIO | {"sweep": {"horizon": [10, 20]}, "expect": [claim]}
    assert load_study(scenario, sweep={"horizon": [20, 30]}).to_resolved_dict()["expect"] == [claim]
    study = load_study(scenario, sweep={"horizon": [30]})
    assert study.to_resolved_dict()["expect"] == []
    assert "Not checked" in study.notes[0]


def test_replay_command_reproduces_scenario():
    study = read_study(
        "error-rates", ["description=it's: $x"], ["loss=absolute,{type: pinball, quantile: 1e-7}"]
    )
    point = list(study.iter_points())[-1]
    argv = shlex.split(study.format_replay_command(point, "online", 3))
    assert argv[-4:] == ["--learner", "online", "--replicate", "3"]
    (replayed,) = read_study(argv[2], argv[4:-4:2]).iter_points()
    assert repr(replayed.setup.scenario) == repr(point.setup.scenario)

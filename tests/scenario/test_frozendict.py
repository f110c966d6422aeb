"""Tests that a `frozendict` is equivalent to a `dict` wherever a mapping is accepted."""

from typing import Any

import pytest

import simlab
from simlab.runs.executors.serialization import deserialize_setup, serialize_setup
from support import make_setup, play_game

SCENARIO = {
    "horizon": 8,
    "function_class": {"type": "finite", "members": ["step", "sine"]},
    "adversary": {"type": "stochastic", "target": "sine"},
    "noise": {"type": "gaussian", "std": 0.3},
    "timing": {"label_delay": {"type": "fixed", "length": 1}},
    "learners": {"fixed": {"type": "constant", "value": 0.25}, "last": "last_label"},
}


def to_frozendict(value):
    if isinstance(value, dict):
        return frozendict({name: to_frozendict(item) for name, item in value.items()})
    return list(map(to_frozendict, value)) if isinstance(value, list) else value


def test_frozendict_run_reuses_games_of_dict_run(tmp_path, monkeypatch):
    monkeypatch.setattr("simlab.api.report_process.publish_report", lambda *_, **__: None)
    arguments = {
        "set": {"learners.fixed.value": 0.5, "record": {"checkpoints": 2}, "label_range": {"1": 2}},
        "sweep": {
            "noise": [{"type": "gaussian", "std": 0.1}, {"type": "gaussian", "std": 0.2}],
            "horizon": {"from": 4, "to": 8, "factor": 2},
        },
    }
    expected = simlab.run(SCENARIO, tmp_path, **arguments)
    expected_yaml = (tmp_path / "scenario.yaml").read_text()
    results = simlab.run(to_frozendict(SCENARIO), tmp_path, **to_frozendict(arguments))
    assert results.manifest["games"]["played"] == 0
    assert results.summary.equals(expected.summary)
    assert (tmp_path / "scenario.yaml").read_text() == expected_yaml


@pytest.mark.parametrize(
    "invalid", [{"record": {"round": True}}, {"record": {"checkpoints": True}}, {"noise": {}}]
)
def test_frozendict_and_dict_give_same_error_message(invalid):
    messages = []
    for scenario in (SCENARIO | invalid, to_frozendict(SCENARIO | invalid)):
        with pytest.raises(simlab.InputError) as error:
            simlab.play(scenario, "last")
        messages.append(str(error.value).replace("frozendict()", "{}"))
    assert messages[0] == messages[1]


class LookupLearner(simlab.Learner):
    levels: dict[str, float] = frozendict(low=0.25)
    options: Any = None
    base: simlab.Spec[simlab.Learner] = frozendict(type="constant", value=0.5)

    def predict(self, t, x):
        return self.levels["low"]


def test_frozendict_is_accepted_as_parameter_and_default():
    assert set(play_game(LookupLearner).predictions) == {0.25}
    learner = to_frozendict(
        {"type": LookupLearner, "levels": {"low": 0.5}, "options": {}, "base": {"value": 1}}
    )
    setup = deserialize_setup(serialize_setup(make_setup(learner), {}, set()))
    params = setup.scenario.learners["learner"].keys
    assert params["levels"] == {"low": 0.5}
    assert type(params["options"]) is frozendict
    assert (params["base"].name, params["base"].keys["value"]) == ("constant", 1)


def test_frozendict_is_accepted_as_replay_data_and_live_row():
    data = {"load": [0.1, 0.2, 0.3], "y": [0.5, 0.25, 0.75]}
    adversary = {"type": "replay", "data": data, "example": "load", "label": "y"}
    game = simlab.play(to_frozendict({"adversary": adversary, "learners": {"last": "last_label"}}))
    assert game.labels.tolist() == data["y"]
    live = simlab.learner(frozendict(type="last_label"))
    live.update(frozendict(load=0.5), 0.25)
    assert live.predict(frozendict(load=0.75)) == 0.25

"""A scenario with no `function_class`, or no `learners`."""

import pytest

import simlab
from support import make_setup


@pytest.mark.parametrize("settings", [{}, {"function_class": None}, {"function_class": "none"}])
def test_regret_equals_loss_without_function_class(tables, settings):
    file = tables.write_file("x,y\n1,10\n2,30\n3,20\n")
    adversary = {"type": "replay", "file": file, "example": "x", "label": "y"}
    game = simlab.play({"adversary": adversary, "learners": {"last": "last_label"}, **settings})
    assert game.learner_loss == game.regret == 20 + 10


def test_only_replay_has_default_learners(tables):
    setup = make_setup(adversary=tables.build_config("x,y\n1,2\n"), learners=None)
    assert {name: spec.name for name, spec in setup.scenario.learners.items()} == {
        "auto": "auto",
        "last_label": "last_label",
    }
    with pytest.raises(simlab.InputError, match="`learners` is missing"):
        simlab.play({"horizon": 5, "adversary": "greedy"})

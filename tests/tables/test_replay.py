"""The `replay` adversary and the `column` Predictor in whole games."""

import os
import subprocess
import sys

import numpy as np
import pytest

from simlab import InputError
from simlab.predictors.column import Column
from support import make_setup, play_game

CSV_TEXT = "x,y,f,z\n1,10,9,-1\n2,20,2,-2\n,25,0,0\n3,30,5,-3\n4,40,4,-4\n5,50,0,-5\n"


@pytest.fixture
def make_replay(tables):
    def make_config(content=CSV_TEXT, **parameters):
        file = str(tables.write_file(content))
        return {"type": "replay", "file": file, "example": "x", "label": "y", **parameters}

    return make_config


@pytest.mark.parametrize("example", ["x", ["x"]])
def test_plays_every_complete_row_in_order(make_replay, example):
    game = play_game(adversary=make_replay(example=example))
    assert game.examples.tolist() == [1, 2, 3, 4, 5]
    assert game.labels.tolist() == [10, 20, 30, 40, 50]


def test_inferred_ranges_cover_full_table_and_are_reported(make_replay):
    setup = make_setup(adversary=make_replay(), horizon=2)
    assert (setup.bounds, setup.label_range) == ((1, 5), (10, 50))
    dropped_note, bounds, labels = setup.notes
    assert "left out 1 of 6 rows" in dropped_note
    assert bounds.endswith("in hindsight: [1, 5].")
    assert labels.endswith("in hindsight: [10, 50].")
    assert play_game(adversary=make_replay(), horizon=2).labels.tolist() == [10, 20]


def test_configured_ranges_are_kept(make_replay):
    setup = make_setup(adversary=make_replay(bounds=[0, 5]), label_range=[10, 99])
    assert (setup.bounds, setup.label_range) == ((0, 5), (10, 99))
    assert "hindsight" not in " ".join(setup.notes)


def test_horizon_above_row_count_is_rejected(make_replay):
    with pytest.raises(InputError, match="6 is more than the 5 rows"):
        make_setup(adversary=make_replay(), horizon=6)


@pytest.mark.parametrize(("label", "expected_range"), [(3e9, (0, 3e9)), (-2, (-2, 0)), (0, (0, 1))])
def test_constant_labels_get_nondegenerate_range(make_replay, label, expected_range):
    game = play_game(adversary=make_replay("x,y\n" + f"7,{label}\n" * 3))
    assert (game.game.bounds, game.game.label_range) == ((7, 7), expected_range)
    assert game.labels.tolist() == [label] * 3


def test_multiple_columns_form_vector_examples(tables, make_replay):
    adversary = tables.build_replay(CSV_TEXT, example=["z", "x"], forecast=["x", "f"])
    metadata = adversary.describe(None)
    assert (metadata.dimension, metadata.bounds) == (2, [(-5, -1), (1, 5)])
    adversary.game = make_setup(adversary=make_replay(), horizon=2).build_game()
    assert adversary.commit_examples().tolist() == [[-1, 1], [-2, 2]]
    assert adversary.recorded_forecasts().tolist() == [[1, 9], [2, 2]]
    assert "in column 'x' is outside" in tables.get_error(
        CSV_TEXT, example=["z", "x"], bounds=[-5, 4]
    )


def test_shuffle_permutes_rows_reproducibly(make_replay):
    content = "x,y,f\n" + "".join(f"{row},{2 * row},{row}\n" for row in range(50))
    settings = {
        "adversary": make_replay(content, shuffle=True, forecast="f"),
        "predictor": "column",
    }
    game = play_game(**settings)
    assert sorted(game.examples) == list(range(50)) != game.examples.tolist()
    assert game.labels.tolist() == (2 * game.examples).tolist()
    assert not game.mistakes.any()
    assert play_game(**settings, horizon=20).examples.tolist() == game.examples[:20].tolist()
    assert play_game(**settings, replicate=1).examples.tolist() != game.examples.tolist()


def test_noise_does_not_mutate_cached_labels(make_replay):
    play_game(adversary=make_replay(), noise={"type": "gaussian", "std": 5})
    assert play_game(adversary=make_replay()).labels.tolist() == [10, 20, 30, 40, 50]


def test_parsed_table_is_cached_until_edited(tables):
    first = tables.build_replay("x,y\n1,2\n2,3\n", time="x").describe(None).timeline.instants
    before = tables.file.stat()
    second = tables.build_replay("x,y\n1,2\n2,3\n", time="x").describe(None).timeline.instants
    assert np.shares_memory(first, second)
    edited = tables.build_replay("x,y\n1,2\n2,4\n", time="x")
    os.utime(tables.file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert edited.describe(None).label_range == (2, 4)


def test_importing_the_plugins_leaves_polars_unloaded():
    plugins = "simlab.adversaries.replay, simlab.predictors.column"
    script = f"import sys, {plugins}; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("shape", [(6,), (6, 2)])
@pytest.mark.parametrize(
    ("lead", "rows"),
    [
        (1, [2, 2, 2, 2]),
        (2, [2, 3, 3, 3]),
        (4, [2, 3, 4, 5]),
        (9, [2, 3, 4, 5]),
        ("all", [2, 3, 4, 5]),
    ],
)
def test_column_predictor_exposes_only_lead_rows(lead, rows, shape):
    recorded = np.arange(np.prod(shape), dtype=float).reshape(shape)
    predictor = Column(lead=lead)
    predictor.hand_over(None, recorded)
    assert np.array_equal(predictor.forecast(np.zeros(shape)[:2], 4), recorded[rows])


@pytest.mark.parametrize(
    ("parameters", "mistakes"),
    [
        ({}, [0, 0, 1, 0, 1]),
        ({"lead": "all"}, [0, 0, 1, 0, 1]),
        ({"metric": {"type": "epsilon_ball", "epsilon": 3}}, [0, 0, 0, 0, 1]),
        # After round 1 the lazy forecast stays at 2, which is a mistake once the example is 4.
        ({"metric": {"type": "epsilon_ball", "epsilon": 2}, "lazy": True}, [0, 0, 0, 1, 1]),
    ],
)
def test_column_predictor_mistakes_use_forecast_row(make_replay, parameters, mistakes):
    game = play_game(
        adversary=make_replay(forecast="f"), predictor={"type": "column", **parameters}
    )
    assert game.mistakes.tolist() == mistakes


def test_column_needs_recorded_forecasts(make_replay):
    with pytest.raises(InputError, match="`forecast` parameter"):
        make_setup(adversary=make_replay(), predictor="column")

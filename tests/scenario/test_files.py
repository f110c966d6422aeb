"""Tests of scenario file parsing, encodings and validation errors."""

import codecs
import json

import jsonschema
import pytest

import simlab
from simlab.runs.game.recorder import record_game
from simlab.scenario.source import list_bundled_scenarios, read_source
from simlab.scenario.study import load_study

VALID_YAML = """\
horizon: 100
function_class: {type: bounded_variation, variation: 2}
adversary: stochastic
predictor:
  type: faulty
  error_rate: 0.1
learners:
  café: rank_tree
"""


@pytest.fixture
def study_loader(tmp_path):
    def load_text(text, **options):
        path = tmp_path / "my földer" / "game.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_study(path, **options)

    return load_text


def get_scenario(study):
    return next(study.iter_points()).setup.scenario


@pytest.mark.parametrize("horizon", ["1e4", "10_000", "1.0E+4", "10000.0", '"10000"', "010000"])
def test_common_number_formats_are_parsed(study_loader, horizon):
    scenario = get_scenario(study_loader(VALID_YAML.replace("100", horizon).replace("0.1", "1e-3")))
    assert (scenario.horizon, scenario.predictor.keys["error_rate"]) == (10000, 0.001)


def test_names_are_parsed_as_strings(study_loader):
    study = study_loader(
        VALID_YAML
        + "  no: constant\n  on: constant\n  2024: constant\n  1.10: constant\nname: 1.10"
    )
    assert list(get_scenario(study).learners) == ["café", "no", "on", "2024", "1.10"]
    assert study.name == "1.10"


def test_local_key_overrides_yaml_merge_key(study_loader):
    text = "shared: &shared {type: restart, epsilon: 0.5}\n" + VALID_YAML
    text += "  first: &first {epsilon: 0.25, <<: *shared}\n  second: {<<: [*first, *shared]}\n"
    text += "  third: *shared\n"
    learners = get_scenario(study_loader(text, overrides={"learners.third.epsilon": 1})).learners
    assert [learners[name].keys["epsilon"] for name in ("first", "second", "third")] == [
        0.25,
        0.25,
        1,
    ]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + VALID_YAML.encode(),
        VALID_YAML.replace("\n", "\r\n").encode(),
        VALID_YAML.encode("utf-16"),
        VALID_YAML.encode("cp1252"),
        f"---\n{VALID_YAML}...\n".encode(),
    ],
)
def test_encoding_newlines_and_document_markers_do_not_affect_result(study_loader, content):
    assert study_loader(content).to_resolved_dict() == study_loader(VALID_YAML).to_resolved_dict()


def edit_yaml(old, new):
    assert old in VALID_YAML
    return VALID_YAML.replace(old, new)


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30)
)
NESTED_YAML = edit_yaml("stochastic", "nested")
INVALID_CASES = [
    (VALID_YAML + "horizon: 5", ["line 9", "line 1", "horizon"]),
    (edit_yaml("horizon", "horizen"), ["line 1", "Did you mean 'horizon'"]),
    (edit_yaml("rank_tree", "{type: rank_tre}"), ["line 8", "Did you mean 'rank_tree'"]),
    (edit_yaml("error_rate", "error_rte"), ["line 6", "Did you mean 'error_rate'"]),
    (edit_yaml("0.1", "1.5"), ["line 6", "predictor.error_rate", "1.5", "less than or equal to 1"]),
    (edit_yaml("0.1", "true"), ["line 6", "true is not a number"]),
    (edit_yaml("0.1", "0,1"), ["line 6", "0,1", "decimal point"]),
    (edit_yaml("variation: 2", "variation: -1"), ["line 2", "function_class.variation", "-1"]),
    (edit_yaml("variation: 2", "variation: 2,5"), ["line 2", "'5'", "decimal"]),
    (edit_yaml(", variation: 2", ""), ["line 2", "function_class.variation", "missing"]),
    (edit_yaml("100", "0"), ["line 1", "horizon", "0"]),
    (edit_yaml("100", "true"), ["line 1", "horizon", "true"]),
    (edit_yaml("100", "2.5"), ["line 1", "whole number"]),
    (edit_yaml("100", "10.000"), ["line 1", "is ambiguous", "10000"]),
    (edit_yaml("horizon: 100\n", ""), ["horizon", "missing"]),
    (edit_yaml("  type", "\ttype"), ["line 5", "tabs"]),
    (edit_yaml("horizon: 100", "horizon:100"), ["line 2", "space"]),
    (VALID_YAML + "noise: {type: gaussian, std: .nan}", ["line 9", "noise.std", "finite"]),
    (VALID_YAML + "label_range: [1, 0]", ["line 9", "low < high"]),
    (VALID_YAML + "timing: {label_delay: -1}", ["line 9", "timing.label_delay", "-1"]),
    (VALID_YAML + "  other: {type: restart, base: dyadic_tree}", ["line 9", "TransductiveLearner"]),
    (VALID_YAML + "---\nhorizon: 3", ["line 10", "second document"]),
    ("", ["is empty"]),
    ("# nothing\n", ["is empty"]),
    ("- a list", ["key: value"]),
    (VALID_YAML + "seed: !!python/object/apply:os.getpid []", ["line 9", "tag"]),
    (VALID_YAML + "sweep: {horizon: []}", ["line 9", "sweep.horizon", "not a list"]),
    (VALID_YAML + "sweep:\n  horizen: [1]", ["line 10", "Did you mean 'horizon'"]),
    (VALID_YAML + "sweep:\n  predictor.eror_rate: [1]", ["line 10", "Did you mean 'error_rate'"]),
    (VALID_YAML + "sweep:\n  predicter.error_rate: [1]", ["line 10", "Did you mean 'predictor'"]),
    (VALID_YAML + "sweep:\n  learners.cafe.variation: [1]", ["Did you mean 'café'"]),
    (VALID_YAML + "sweep:\n  predictor.error_rate: [0, 0.5, 7]", ["line 10", "7 is not allowed"]),
    (VALID_YAML + "expect:\n  - {learner: cafe, at_most: 1}", ["line 10", "Did you mean 'café'"]),
    # Incompatible components.
    (edit_yaml("stochastic", "{type: stochastic, dimension: 2}"), ["line 2", "on a line"]),
    (
        NESTED_YAML.replace("bounded_variation, variation", "lipschitz, constant"),
        ["needs distances"],
    ),
    (
        NESTED_YAML.replace("0.1", "0\n  metric: {type: epsilon_ball, epsilon: 1}"),
        ["line 7", "distances"],
    ),
    (edit_yaml("error_rate: 0.1", "mistakes: 100"), ["line 6", "allows at most 99"]),
    (
        VALID_YAML.split("predictor")[0] + "learners: {late: restart}",
        ["line 4", "needs a forecast"],
    ),
    # Limits.
    (edit_yaml("100", "1e12"), ["line 1", "limit of 100,000,000 rounds"]),
    (edit_yaml("100", "9" * 5000), ["line 1", "limit of 100,000,000 rounds"]),
    (NESTED_YAML.replace("100", "1e8"), ["limit of 10,000,000"]),
    (VALID_YAML + "replicates: 1e6\nsweep: {seed: [1, 2]}", ["limit of 1,000,000"]),
    (VALID_YAML + "sweep: {seed: {from: 0, to: 1e15, step: 1}}", ["limit of 1,000,000"]),
    (VALID_YAML + "#" * 2**20, ["limit of 1,048,576 bytes"]),
    ("seed: " + "[" * 5000, ["limit of 40 levels"]),
    (ALIAS_BOMB, ["limit of 1,000,000 values"]),
    ("seed: &loop [*loop]", ["*loop"]),
]


@pytest.mark.parametrize(
    ("text", "fragments"),
    INVALID_CASES,
    ids=[" ".join(fragments) for _, fragments in INVALID_CASES],
)
def test_validation_error_includes_file_line_and_hint(study_loader, text, fragments):
    with pytest.raises(simlab.InputError) as error:
        study_loader(text)
    for fragment in ["game.yaml", *fragments]:
        assert fragment in str(error.value)


def test_transductive_components_accept_adaptive_adversary():
    class AdaptiveAdversary(simlab.Adversary):
        def choose_example(self, t):
            return 0.5

        def choose_label(self, t, x, prediction):
            return 0.5

    base = {"horizon": 5, "function_class": "monotone", "adversary": AdaptiveAdversary}
    for params in (
        {"learners": {"a": "rank_tree"}},
        {"learners": {"a": "restart"}, "predictor": "perfect"},
    ):
        assert load_study(base | params).game_count == 1
    assert (
        load_study(base | {"learners": {"a": "restart"}, "predictor": "last_value"}).game_count == 1
    )


@pytest.mark.parametrize(
    ("overrides", "mistakes"),
    [
        ({"horizon": 1}, 0),
        ({"adversary.examples": {"type": "grid", "points": 1}}, 10),
        ({"predictor.error_rate": 1}, 99),
    ],
)
def test_edge_case_games_have_correct_mistakes_and_regret(study_loader, overrides, mistakes):
    study = study_loader(
        VALID_YAML + "  again: restart\n  online: dyadic_tree", overrides=overrides
    )
    for learner in get_scenario(study).learners:
        game, transcript = record_game(next(study.iter_points()).setup, learner)
        assert (game.mistakes[-1], game.best_loss[-1]) == (mistakes, pytest.approx(0, abs=1e-9))
        assert game.regret == pytest.approx(abs(transcript.predictions - transcript.labels).sum())


def test_bundled_scenarios_load_and_match_schema(command):
    status, output, _ = command("schema")
    validator = jsonschema.Draft202012Validator(json.loads(output))
    validator.check_schema(validator.schema)
    assert status == 0
    for name in list_bundled_scenarios():
        assert load_study(name).description
        validator.validate(read_source(name).data)
    for invalid_params in (
        {"horizen": 1},
        {"adversary": "nestd"},
        {"noise": {"type": "gaussian", "std": -1}},
    ):
        assert not validator.is_valid(read_source("separation").data | invalid_params)

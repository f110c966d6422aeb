"""The base class of adversaries whose stream is the transcript of an earlier game."""

from simlab.arrays import Examples, Floats
from simlab.core.errors import InputError
from simlab.loading.spec import Spec
from simlab.plugins.adversary import Adversary, StreamMetadata
from simlab.plugins.learner import Learner
from simlab.plugins.parameters import key
from simlab.plugins.predictor import Predictor

_NESTED_ERROR = "must be the scenario's `adversary`, and not a subcomponent of another adversary."


class PrecomputingAdversary(Adversary):
    """An adversary that commits the stream of a game between `base` and `reference_learner`.

    The runner plays this reference game and replaces the adversary with the resulting stream, so
    the two `commit` methods only declare that the examples and the labels are committed.

    Parameters
    ----------
    base : Adversary
        The adversary of the reference game.
    reference_learner : Learner
        The learner of the reference game.
    reference_predictor : Predictor, optional
        The Predictor of the reference game, if its players read the forecast.

    Examples
    --------
    >>> adversary = {"type": "precomputed", "base": "greedy", "reference_learner": "constant"}
    >>> scenario = {"horizon": 10, "function_class": "thresholds", "adversary": adversary}
    >>> simlab.play(scenario | {"learners": {"a": "constant"}}).learner_loss
    5.0
    """

    base: Spec[Adversary] = key(..., examples=["greedy"])
    reference_learner: Spec[Learner] = key("dyadic_tree")
    reference_predictor: Spec[Predictor] | None = None

    def describe(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return _get_stream_metadata(self.base.build().describe(label_range))

    def describe_experts(self, label_range: tuple[float, float] | None) -> StreamMetadata:
        return _get_stream_metadata(self.base.build().describe_experts(label_range))

    def commit_examples(self) -> Examples:
        raise InputError(_NESTED_ERROR)

    def commit_labels(self, examples: Examples) -> Floats:
        raise InputError(_NESTED_ERROR)


def _get_stream_metadata(metadata: StreamMetadata) -> StreamMetadata:
    if metadata.table:
        raise InputError(
            "a replayed table does not depend on any learner. Use `base` as `adversary` directly.",
            ("base",),
        )
    return metadata._replace(has_recorded_forecasts=False)

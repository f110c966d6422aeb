"""An adaptive adversary's stream against one learner, committed for all learners."""

from simlab.toolkit import PrecomputingAdversary


class Precomputed(PrecomputingAdversary):
    """The stream that `base` plays against `reference_learner`, committed for every learner.

    Use it to combine an adversary whose examples depend on the predictions with a transductive
    learner, or with a Predictor such as `faulty`. Every learner and error rate receives the same
    examples and labels. They are adapted to the reference learner only, so they can be easier for
    another learner than a direct game against `base`.

    Notes
    -----
    The reference game has the scenario's seed, class, loss, noise and timing. Its noisy labels are
    committed, and no noise is added to them. It does not use the scenario's `predictor`. A
    randomized reference learner draws independently of the scenario's learners.

    Examples
    --------
    >>> adversary = {"type": "precomputed", "base": "greedy", "reference_learner": "last_label"}
    >>> scenario = {"horizon": 4, "adversary": adversary, "learners": {"model": "constant"}}
    >>> simlab.play(scenario).labels
    array([1., 0., 1., 0.])
    """

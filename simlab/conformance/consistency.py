"""Checks that the methods of a loss, a metric or a noise model are mutually consistent."""

import numpy as np

from simlab.arrays import Floats
from simlab.conformance.finding import NotApplicableError, make_check_error
from simlab.conformance.fixture import CheckFixture
from simlab.conformance.subject import LEARNER_NAME
from simlab.plugins.learner import list_rows
from simlab.plugins.loss import Loss
from simlab.runs.game.runner import run_game

_GRID_SIZE = 21
_TOLERANCE = 1e-6


def check_loss_arrays(fixture: CheckFixture) -> str:
    loss, predictions, labels = _build_loss_grid(fixture)
    batch = loss.value(predictions.ravel(), labels.ravel())
    for prediction, label, value in zip(predictions.flat, labels.flat, batch, strict=True):
        scalar = loss.value(float(prediction), float(label))
        if not (np.isfinite(value) and np.isclose(scalar, value)):
            call = f"value({prediction:g}, {label:g})"
            message = f"{call} is {scalar} for scalars and {value} in an array."
            raise make_check_error(
                loss, "value", f"{message} Both values must be equal and finite."
            )
    return "`value` gives the same results for scalars and arrays."


def check_loss_slope(fixture: CheckFixture) -> str:
    loss, predictions, labels = _build_loss_grid(fixture)
    if not loss.has_slope():
        raise NotApplicableError("The loss defines no `slope`.")
    step = _TOLERANCE * loss.game.label_width
    spread = np.ptp(loss.value(predictions.ravel(), labels.ravel()))
    tolerance = 1e-4 * spread / loss.game.label_width
    for prediction, label in zip(predictions[1:-1].flat, labels[1:-1].flat, strict=True):
        values = [loss.value(float(prediction + side * step), float(label)) for side in (-1, 0, 1)]
        low, high = sorted(np.diff(values) / step)
        slope = loss.slope(float(prediction), float(label))
        if not low - tolerance <= slope <= high + tolerance:
            message = (
                f"slope({prediction:g}, {label:g}) is {slope:.6g}, but the derivative of `value` "
                f"with respect to the prediction is {(low + high) / 2:.6g}."
            )
            raise make_check_error(loss, "slope", message)
    return "`slope` is the derivative of `value`."


def check_loss_declarations(fixture: CheckFixture) -> str:
    loss, predictions, labels = _build_loss_grid(fixture)
    values = loss.value(predictions.ravel(), labels.ravel()).reshape(labels.shape)
    tolerance = _TOLERANCE * abs(values).max()
    if values.min() < (min_value := loss.compute_min_value()) - tolerance:
        message = f"compute_min_value() is {min_value:.6g}, but `value` reaches {values.min():.6g}."
        raise make_check_error(loss, "value", f"{message} Override `compute_min_value`.")
    if values.max() - min_value > loss.range() + tolerance:
        span = f"spans {min_value:.6g} to" if min_value else "reaches"
        message = f"range() is {loss.range():.6g}, but `value` {span} {values.max():.6g}."
        raise make_check_error(loss, "value", f"{message} Override `range`.")
    step = predictions[1, 0] - predictions[0, 0]
    change = abs(np.diff(values, axis=0)).max()
    if change > loss.lipschitz() * step + tolerance:
        message = f"lipschitz() is {loss.lipschitz():.6g}, but the slope is {change / step:.6g}."
        raise make_check_error(loss, "value", f"{message} Override `lipschitz`.")
    is_convex = not np.diff(values, 2, axis=0).min() < -tolerance
    is_minimal_at_label = (values.diagonal() <= values.min(axis=0) + tolerance).all()
    if loss.convex and not (is_convex and is_minimal_at_label and values.min() >= -tolerance):
        message = "`convex` is True, but `value` is not convex with a minimum ≥ 0 at the label."
        raise make_check_error(loss, "value", message)
    if loss.is_inner_product and abs(predictions * labels - values).max() > tolerance:
        message = "`is_inner_product` is True, but `value` is not prediction times label."
        raise make_check_error(loss, "value", message)
    if shape := loss.shape():
        (curvature, over, under), error = shape, predictions - labels
        expected = curvature * error**2 + np.maximum(over * error, -under * error)
        if abs(expected - values).max() > tolerance:
            raise make_check_error(loss, "shape", f"`shape` is {shape}, which contradicts `value`.")
    return "The range, Lipschitz constant, convexity and shape are as declared."


def check_metric_arrays(fixture: CheckFixture) -> str:
    transcript = run_game(fixture.build_setup(fixture.games[0]), LEARNER_NAME)
    metric, examples = transcript.game.metric, transcript.examples
    for forecasts in (examples, examples[::-1]):
        batch = metric.misses(forecasts, examples)
        rows = zip(list_rows(forecasts), list_rows(examples), batch, strict=True)
        for forecast, example, is_miss in rows:
            if metric.missed(forecast, example) != is_miss:
                message = f"`missed` and `misses` disagree on the forecast {forecast} of {example}."
                raise make_check_error(metric, "missed", message)
    return "`missed` on single rounds agrees with `misses` on arrays."


def check_noise_arrays(fixture: CheckFixture) -> str:
    setup = fixture.build_setup(fixture.games[0])
    assert setup.scenario.noise
    noise = setup.scenario.noise.build(setup.build_game(), setup.get_seed(0, "noise"))
    noise.start()
    labels = np.linspace(*setup.label_range, _GRID_SIZE)
    draws = noise.draw(labels.shape)
    scalar = list(map(noise.apply, labels.tolist(), draws.tolist(), strict=False))
    if not np.allclose(scalar, noise.apply(labels, draws)):
        raise make_check_error(noise, "apply", "`apply` gives different labels for scalar input.")
    return "`apply` gives the same labels for scalars and arrays."


def _build_loss_grid(fixture: CheckFixture) -> tuple[Loss, Floats, Floats]:
    """Return the loss of `fixture`, and grids of predictions (axis 0) and labels (axis 1)."""
    game = fixture.build_setup(fixture.games[0]).build_game()
    if not game.real_labels:
        raise NotApplicableError("Requires real labels.")
    if game.prediction_range != game.label_range:
        raise NotApplicableError("Requires predictions in the label range.")
    points = np.linspace(*game.label_range, _GRID_SIZE)
    points = points if game.loss.range() < np.inf else points[1:-1]  # e.g. log loss is unbounded
    predictions, labels = np.meshgrid(points, points, indexing="ij")
    return game.loss, predictions, labels

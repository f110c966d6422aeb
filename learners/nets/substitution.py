"""The aggregating algorithm's two substitution functions, from weighted advice to prediction."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

import simlab
from simlab.arrays import Floats
from simlab.spaces.labels import as_labels, count_outputs, has_squared_loss, to_label_rows
from simlab.toolkit import jit

from ..mixtures.rule import CombiningRule

MixingForm = Literal["auto", "strong", "mean"]
_MAX_SCORE_GAP = 60.0  # 10⁷ weights of e^−60 are below the rounding error of a sum of order 1


class MixingConfig(NamedTuple):
    """One form of Lemma 1 of Vovk (2006), for labels normalised by `midpoint` and `half_width`."""

    is_strong: int
    """1 or 0. A bool would compile a separate specialisation for each form."""
    temperature: float
    """The lemma's k, in normalised units. A weight is its prior times exp(−loss/k)."""
    midpoint: float
    half_width: float

    @classmethod
    def from_game(cls, game: simlab.Game, form: MixingForm) -> MixingConfig:
        if form == "strong" and not game.real_labels:
            message = "`form: strong` supports only real labels. Use `form: mean`."
            raise simlab.InputError(message, ("form",))
        is_strong, half_width = game.real_labels and form != "mean", game.label_width / 2
        temperature = 2.0 if is_strong else 8.0 * count_outputs(game)
        return cls(int(is_strong), temperature, float(game.label_middle), float(half_width))

    def compute_regret(self, complexity: float) -> float:
        """Return the regret bound against an expert of prior weight exp(−`complexity`)."""
        return self.temperature * self.half_width**2 * complexity


@jit(entries=("set_advice", "predict", "update"))
class AggregatingRule(CombiningRule):
    """The aggregating algorithm over sublearners, also usable as a regressor on their advice."""

    def __init__(self, game: simlab.Game, form: MixingForm, prior: Floats) -> None:
        self._game, self._has_real_labels = game, game.real_labels
        self._mixing = MixingConfig.from_game(game, form)
        self._low, self._high = map(float, game.label_range)
        self._log_inverse_prior = compute_log_inverse(prior)
        self._scores, self._weights = self._log_inverse_prior.copy(), np.zeros(len(prior))
        self._advice = np.zeros((count_outputs(game), len(prior)))
        self._row = np.zeros(count_outputs(game))

    def combine(self, advice: Any) -> Any:
        if not self._has_real_labels:
            self.predict(0, to_label_rows(advice, self._game, 0.0).ravel(), self._row)
            return as_labels(self._row[None], self._game, 0.0)[0]
        self.predict(0, advice, self._row)
        return min(max(float(self._row[0]), self._low), self._high)

    def learn(self, advice: Any, y: Any) -> None:
        if self._has_real_labels:
            self.set_advice(advice)
            self._row[0] = y
        else:
            self.set_advice(to_label_rows(advice, self._game, 0.0).ravel())
            self._row[:] = to_label_rows([y], self._game, 0.0)
        self.update(self._row)

    def set_advice(self, point: Floats) -> None:
        advice, mixing = self._advice, self._mixing
        for output in range(len(advice)):
            for k in range(advice.shape[1]):
                advice[output, k] = normalise_advice(point[k * len(advice) + output], mixing)

    def predict(self, t: int, point: Floats, out: Floats) -> None:
        self.set_advice(point)
        fill_weights(self._scores, self._weights)
        for output in range(len(out)):
            out[output] = apply_substitution(self._weights, self._advice[output], self._mixing)

    def update(self, label: Floats) -> None:
        for output in range(len(label)):
            add_losses(self._scores, self._advice[output], label[output], self._mixing)

    @simlab.uncompiled
    def compute_excess(self, index: int) -> float | None:
        term = self._mixing.compute_regret(float(self._log_inverse_prior[index]))
        return term if has_squared_loss(self._game) else None


def compute_log_inverse(prior: Floats) -> Floats:
    """Normalise `prior`, and return ln(1/w) for each of its weights w."""
    logs = np.log(prior)
    return np.asarray(np.logaddexp.reduce(logs) - logs)


def normalise_advice(value: float, mixing: MixingConfig) -> float:
    """Clip `value` to the label range, and map that range to [−1, 1]."""
    return min(max((value - mixing.midpoint) / mixing.half_width, -1.0), 1.0)


def fill_weights(scores: Floats, weights: Floats) -> None:
    """Fill `weights` in proportion to exp(−`scores`), scaled to a maximum of 1."""
    min_score = scores[0]
    for expert in range(len(scores)):
        min_score = min(min_score, scores[expert])
    for expert in range(len(scores)):
        gap = scores[expert] - min_score
        weights[expert] = math.exp(-gap) if gap < _MAX_SCORE_GAP else 0.0


def apply_substitution(weights: Floats, advice: Floats, mixing: MixingConfig) -> float:
    """Return the prediction for normalised `advice`. The maximum weight must be of order 1."""
    numerator = denominator = 0.0
    for expert in range(len(weights)):
        weight, value = weights[expert], advice[expert]
        if weight == 0:
            continue
        if mixing.is_strong:
            numerator += weight * math.exp(-0.5 * (1 - value) ** 2)
            denominator += weight * math.exp(-0.5 * (1 + value) ** 2)
        else:
            numerator += weight * value
            denominator += weight
    ratio = numerator / denominator
    prediction = math.log(ratio) / 2 if mixing.is_strong else ratio
    return mixing.midpoint + mixing.half_width * prediction


def add_losses(scores: Floats, advice: Floats, label: float, mixing: MixingConfig) -> None:
    """Add each expert's squared loss on `label`, divided by the temperature, to `scores`."""
    y = (label - mixing.midpoint) / mixing.half_width
    for expert in range(len(scores)):
        scores[expert] += (y - advice[expert]) ** 2 / mixing.temperature

"""Gaussian forecast errors that grow with the lead time, and are reproducible in any read order."""

import math
from typing import NamedTuple

import numpy as np

from simlab.arrays import Floats, Integers
from simlab.compiler import jit


class LeadErrorModel(NamedTuple):
    """The parameters that determine every entry of every noisy forecast.

    Attributes
    ----------
    centres : numpy.ndarray
        The noise-free forecasts, of shape (horizon, dimension).
    axis_parameters : numpy.ndarray
        Three rows, with one column per coordinate: the lower bounds, the upper bounds and the
        standard deviations.
    rng_keys : numpy.ndarray
        The key of each version's random stream, at index `version + 1`.
    lead_scales : numpy.ndarray
        The factor of the standard deviation, indexed by lead time h: h^`growth`.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import LeadErrorModel
    >>> axes = np.array([[0.0], [1.0], [0.1]])
    >>> model = LeadErrorModel(np.full((4, 1), 0.5), axes, np.arange(5), np.arange(5.0))
    >>> float(model.axis_parameters[2, 0] * model.lead_scales[2])  # Deviation at lead time 2.
    0.2
    """

    centres: Floats
    axis_parameters: Floats
    rng_keys: Integers
    lead_scales: Floats


@jit(inline="always")
def _draw_uniform(key: int, counter: int) -> float:
    """Return draw `counter` in (0, 1] of SplitMix64 stream `key` (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 1.0) * 2.0**-53)


@jit(inline="always")
def compute_entry(model: LeadErrorModel, version: int, t: int, axis: int) -> float:
    """Compute one coordinate of a noisy forecast.

    Parameters
    ----------
    model : LeadErrorModel
        The noise model.
    version : int
        The round in which the forecast was issued.
    t : int
        The forecast round, after `version`.
    axis : int
        The index of the coordinate.

    Returns
    -------
    float
        The centre plus Gaussian noise, reflected into the coordinate's bounds.

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import LeadErrorModel, compute_entry
    >>> axes = np.array([[0.0], [1.0], [0.1]])
    >>> model = LeadErrorModel(np.full((4, 1), 0.5), axes, np.arange(5), np.arange(5.0))
    >>> with np.errstate(over="ignore"):  # The generator uses wrapping integer arithmetic.
    ...     round(compute_entry(model, 0, 2, 0), 3)
    0.261
    """
    centres, axes, key = model.centres, model.axis_parameters, model.rng_keys[version + 1]
    low, high, std = axes[0, axis], axes[1, axis], axes[2, axis]
    counter = 2 * (t * centres.shape[1] + axis)
    radius = math.sqrt(-2 * math.log(_draw_uniform(key, counter)))
    normal = radius * math.cos(2 * math.pi * _draw_uniform(key, counter + 1))
    value = centres[t, axis] + std * model.lead_scales[t - version] * normal
    if not low <= value <= high:
        width = high - low
        value = high - abs((value - low) % (2 * width) - width) if width else low
    return float(value)


@jit
def compute_entries(model: LeadErrorModel, version: int, start: int, stop: int) -> Floats:
    """Compute a noisy forecast for a range of rounds.

    Parameters
    ----------
    model : LeadErrorModel
        The noise model.
    version : int
        The round in which the forecast was issued.
    start, stop : int
        The range of rounds, from `start` to `stop` - 1.

    Returns
    -------
    numpy.ndarray
        The values of `compute_entry`, of shape (`stop` - `start`, dimension).

    Examples
    --------
    >>> import numpy as np
    >>> from simlab.toolkit import LeadErrorModel, compute_entries
    >>> axes = np.array([[0.0], [1.0], [0.1]])
    >>> model = LeadErrorModel(np.full((4, 1), 0.5), axes, np.arange(5), np.arange(5.0))
    >>> with np.errstate(over="ignore"):  # The generator uses wrapping integer arithmetic.
    ...     compute_entries(model, 0, 1, 4).shape
    (3, 1)
    """
    rows = np.empty((stop - start, model.centres.shape[1]))
    for t in range(start, stop):
        for axis in range(rows.shape[1]):
            rows[t - start, axis] = compute_entry(model, version, t, axis)
    return rows

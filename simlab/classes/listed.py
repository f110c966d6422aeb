"""Classes that enumerate their members or a finite net, for learners that weight experts."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simlab.arrays import Examples, Floats, Integers, Member
from simlab.compiler import jit
from simlab.core import limits
from simlab.core.cost import Cost
from simlab.core.errors import InputError
from simlab.losses import compute_loss
from simlab.plugins.function_class import FunctionClass
from simlab.plugins.loss import Loss, compute_loss_table

_VALUES_PER_BLOCK = 2**15
_MAX_REGRET_RATIO = 1.01


class Net(NamedTuple):
    """A finite set of functions that approximates a class. Only `values` enumerates them.

    Attributes
    ----------
    size : int
        The number of functions.
    values : callable
        Maps examples to a table with one row for each example and one column for each function. The
        values may be outside the label range.
    error : float
        The maximum distance from a member of the class to the nearest function, after clipping to
        the label range. It is infinite if the functions do not cover the class.
    is_example : bool
        True if the values are the example's coordinates, with each NaN replaced by the mean of the
        other coordinates.

    Examples
    --------
    >>> net = Net(2, lambda examples: np.column_stack((examples, 1 - examples)))
    >>> net.compute_table(np.array([0.25])).tolist()
    [[0.25, 0.75]]
    """

    size: int
    values: Callable[[Examples], Floats]
    error: float = 0.0
    is_example: bool = False

    @property
    def rounds_per_block(self) -> int:
        """The number of rounds whose values fit in the processor's cache."""
        return max(_VALUES_PER_BLOCK // self.size, 1)

    def iter_blocks(self, examples: Examples) -> Iterator[tuple[slice, Floats]]:
        """Evaluate the functions on `rounds_per_block` examples at a time.

        Parameters
        ----------
        examples : ndarray
            One example for each round.

        Yields
        ------
        rounds : slice
            The rounds of the block.
        table : ndarray
            The result of `compute_table` for those rounds.
        """
        for first in range(0, len(examples), self.rounds_per_block):
            rounds = slice(first, first + self.rounds_per_block)
            yield rounds, self.compute_table(examples[rounds])

    def compute_table(self, examples: Examples) -> Floats:
        """Call `values`, and validate the shape of its result.

        Parameters
        ----------
        examples : ndarray
            One example for each round.

        Returns
        -------
        ndarray
            A read-only array in C order, with one row per example and one column per function.
        """
        table = np.ascontiguousarray(self.values(examples), np.float64).view()
        if table.shape != (len(examples), self.size):
            raise ValueError(
                f"the class's values have shape {table.shape}, where {len(examples)} examples and "
                f"{self.size} functions need {(len(examples), self.size)}."
            )
        table.setflags(write=False)
        return table

    def select_subset(self, indices: Integers, error: float) -> Net:
        """Select a subset of the functions.

        Parameters
        ----------
        indices : ndarray
            The indices of the functions to keep.
        error : float
            The error with which the subset approximates the class.

        Returns
        -------
        Net
            The subset, or this net unchanged if `indices` selects every function.
        """
        if len(indices) == self.size:
            return self
        return Net(len(indices), partial(self.columns, indices), error)

    def columns(self, indices: Integers | int, examples: Examples) -> Floats:
        """Evaluate the functions at `indices`.

        Parameters
        ----------
        indices : ndarray or int
            The indices of the functions, or the index of one.
        examples : ndarray
            One example for each round.

        Returns
        -------
        ndarray
            The selected columns of `values(examples)`.
        """
        tables = (table for _, table in self.iter_blocks(examples))
        return np.concatenate([table.take(indices, axis=1) for table in tables])


class ListedClass(FunctionClass):
    """A class with finite nets, on which `hedge`, `cover` and `aggregating` can run.

    Examples
    --------
    >>> from simlab.classes.ramps import Ramps
    >>> game = simlab.Game(
    ...     horizon=100, loss=None, function_class=Ramps(slope=5), metric=None,
    ...     label_range=(0.0, 1.0), bounds=(0.0, 1.0), dimension=1,
    ... )
    >>> game.function_class.game = game
    >>> isinstance(game.function_class, ListedClass), game.function_class.net(0.1).size
    (True, 20)
    """

    @abstractmethod
    def net(self, scale: float) -> Net:
        """Return a net that is valid on any examples. Constructing the net must be cheap.

        Parameters
        ----------
        scale : float
            The maximum error, in the labels' units.

        Returns
        -------
        Net
            A net whose error is at most `scale`.
        """

    def build_cover(self, examples: Examples, scale: float) -> Net:
        """Build a net that is valid on `examples` only, and so may be smaller than `net(scale)`.

        Parameters
        ----------
        examples : ndarray
            One example for each round.
        scale : float
            The maximum error, in the labels' units.

        Returns
        -------
        Net
            A net whose error on `examples` is at most `scale`.
        """
        return self.net(scale)

    def list_scales(self) -> Sequence[float]:
        """List the candidate scales for `choose_net`.

        Returns
        -------
        sequence of float
            The scales, in decreasing order.
        """
        return [self.game.label_width * 2 ** (-step / 2) for step in range(2, 60)]

    def choose_net(self, regret: Callable[[Net], float], examples: Examples | None = None) -> Net:
        """Choose the smallest net whose regret bound is within 1% of the minimum.

        Parameters
        ----------
        regret : callable
            Maps a net to the learner's regret bound on that net.
        examples : ndarray, optional
            If given, the candidates are covers of these examples.

        Returns
        -------
        Net
            The chosen net or cover.
        """
        candidates: list[tuple[float, Net]] = []
        for scale in self.list_scales():
            net = self.net(scale) if examples is None else self.build_cover(examples, scale)
            if candidates and net.size > limits.MAX_LISTED_EXPERTS:
                break
            check_expert_count(net.size)
            candidates.append((regret(net), net))
            if len(candidates) > 2 and candidates[-1][0] >= candidates[-2][0] >= candidates[-3][0]:
                break
        return select_near_optimal(candidates)


class FiniteClass(ListedClass):
    """A class that is its own net. A subclass defines only `size` and `values`.

    The best loss uses members unclipped. Learners clip them to the label range, which never
    increases a convex loss.

    Examples
    --------
    >>> from simlab.losses import Absolute
    >>> class Powers(FiniteClass):
    ...     def size(self):
    ...         return 3
    ...     def values(self, examples):
    ...         return examples[:, None] ** np.arange(3)
    >>> Powers().find_best_member(np.array([0.5]), np.array([0.25]), Absolute())
    2
    """

    @abstractmethod
    def size(self) -> int:
        """Count the members.

        Returns
        -------
        int
            The number of members.
        """

    @abstractmethod
    def values(self, examples: Examples) -> Floats:
        """Evaluate every member on `examples`.

        Parameters
        ----------
        examples : ndarray
            One example for each round.

        Returns
        -------
        ndarray
            One row for each example, and one column for each member.
        """

    def check_game(self) -> None:
        check_expert_count(self.net(0.0).size)

    def net(self, scale: float) -> Net:
        return Net(self.size(), self.values)

    def list_scales(self) -> Sequence[float]:
        return [0.0]

    def build_cover(self, examples: Examples, scale: float) -> Net:
        """Deduplicate the members on `examples`. If `scale` > 0, select a greedy cover."""
        net = self.net(0.0)
        net = net.select_subset(_find_distinct_members(net, examples, *self.game.label_range), 0.0)
        if not scale:
            return net
        vectors = np.empty((net.size, len(examples)))
        for rounds, table in net.iter_blocks(examples):
            vectors[:, rounds] = table.clip(*self.game.label_range).T
        return net.select_subset(*_find_greedy_cover(vectors, scale))

    def best(self, examples: Examples, labels: Floats, loss: Loss) -> float:
        return self.best_at(examples, labels, loss, [len(labels)])[0]

    def best_at(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> list[float]:
        prefix_totals = self._iter_total_losses(examples, labels, loss, rounds)
        return [float(totals.min()) for totals in prefix_totals]

    def best_values(self, examples: Examples, labels: Floats, loss: Loss) -> Floats:
        return self.net(0.0).columns(self.find_best_member(examples, labels, loss), examples)

    def find_best_member(self, examples: Examples, labels: Floats, loss: Loss) -> int:
        """Find the member with the minimum total loss.

        Parameters
        ----------
        examples : ndarray
            One example for each round.
        labels : ndarray
            One label for each round.
        loss : Loss
            The loss function.

        Returns
        -------
        int
            The member's column in `values`.
        """
        (totals,) = self._iter_total_losses(examples, labels, loss, [len(labels)])
        return int(np.nan_to_num(totals, nan=np.inf).argmin())

    def sample(self, rng: np.random.Generator) -> Member:
        return partial(self.net(0.0).columns, int(rng.integers(self.size())))

    def rough_cost(self, rounds: Sequence[int]) -> Cost:
        size = self.size()
        hint = f"Each round scores {size:,} members: choose a smaller class."
        return Cost(rounds[-1] * (1e-8 + 2e-9 * size), 24 * size, hint)

    def _iter_total_losses(
        self, examples: Examples, labels: Floats, loss: Loss, rounds: Sequence[int]
    ) -> Iterator[Floats]:
        """Yield every member's total loss after each of `rounds`, reusing one array."""
        net, shape = self.net(0.0), loss.shape()
        totals = np.zeros(net.size)
        for start, stop in pairwise([0, *rounds]):
            for block, table in net.iter_blocks(examples[start:stop]):
                block_labels = np.array(labels[start:stop][block], np.float64)
                if shape:
                    _add_losses(totals, table, block_labels, *map(float, shape))
                else:
                    totals += compute_loss_table(loss, table, block_labels).sum(axis=0)
            yield totals


def get_listed_experts(function_class: FunctionClass) -> FiniteClass | None:
    """Return the finite class of experts on which `function_class` is based.

    Parameters
    ----------
    function_class : FunctionClass
        The class to inspect.

    Returns
    -------
    FiniteClass or None
        The class itself if it is finite, the finite class whose members it combines or switches
        among, or None.

    Examples
    --------
    >>> from simlab.classes.finite import Finite
    >>> get_listed_experts(Finite(members=[0, 1])).size()
    2
    """
    experts = getattr(function_class, "experts", function_class)
    return experts if isinstance(experts, FiniteClass) else None


def select_near_optimal[OptionT](options: Sequence[tuple[float, OptionT]]) -> OptionT:
    """Select the first option whose regret is within 1% of the minimum.

    Parameters
    ----------
    options : sequence of tuple
        Pairs (regret, option), in order of increasing computational cost.

    Returns
    -------
    object
        The selected option.

    Examples
    --------
    >>> select_near_optimal([(20.0, "small"), (10.05, "medium"), (10.0, "large")])
    'medium'
    """
    min_regret = min(regret for regret, _ in options)
    return next(option for regret, option in options if regret <= min_regret * _MAX_REGRET_RATIO)


def check_expert_count(count: int, noun: str = "experts", hint: str = "a coarser `scale`") -> None:
    """Raise `InputError` if `count` exceeds `limits.MAX_LISTED_EXPERTS`.

    Parameters
    ----------
    count : int
        The number of experts to enumerate.
    noun : str
        The plural noun for the experts in the error message.
    hint : str
        The alternative to a smaller class that the error message suggests.

    Examples
    --------
    >>> check_expert_count(10**20)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    simlab.core.errors.InputError: would list more than 10^15 experts, above the limit of ...
    """
    if count > limits.MAX_LISTED_EXPERTS:
        text = f"{count:,}" if count < 10**15 else "more than 10^15"
        raise InputError(
            f"would list {text} {noun}, above the limit of {limits.MAX_LISTED_EXPERTS:,}. "
            f"Choose a smaller class, or {hint}."
        )


def _find_distinct_members(net: Net, examples: Examples, low: float, high: float) -> Integers:
    """Return the first index of each group of `net` functions equal on `examples`, clipped."""
    indices, owners = np.zeros(1, np.int64), np.zeros(net.size, np.int64)
    for _, table in net.iter_blocks(examples):
        table = table.clip(low, high)
        while (splits := (table != table.take(owners, axis=1)).any(axis=1)).any():
            pairs = owners + 1j * table[splits.argmax()]
            _, indices, groups = np.unique(pairs, return_index=True, return_inverse=True)
            owners, table = indices[groups], table[splits.argmax() + 1 :]
        if len(indices) == net.size:
            break
    return np.sort(indices)


@jit
def _add_losses(
    totals: Floats, table: Floats, labels: Floats, curvature: float, over: float, under: float
) -> None:
    for t in range(len(labels)):
        y = labels[t]
        for member in range(len(totals)):
            totals[member] += compute_loss(curvature, over, under, table[t, member] - y)


@jit
def _find_greedy_cover(vectors: Floats, scale: float) -> tuple[Integers, float]:
    """Return the row indices and the error of a greedy cover of `vectors` at `scale`."""
    indices, count, error = np.empty(len(vectors), np.int64), 0, 0.0
    for member in range(len(vectors)):
        distance = np.inf
        for index in range(count - 1, -1, -1):
            distance = 0.0
            for t in range(vectors.shape[1]):
                difference = vectors[member, t] - vectors[indices[index], t]
                distance = max(distance, abs(difference))
                if distance > scale:
                    break
            if distance <= scale:
                error = max(error, distance)
                break
        if distance > scale:
            indices[count] = member
            count += 1
    return indices[:count], error

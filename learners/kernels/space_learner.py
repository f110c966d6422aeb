"""The base classes of learners that use the features or the kernel of a function class."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, Literal

import simlab
from simlab.classes.convex import Convex
from simlab.classes.experts import Experts
from simlab.classes.juntas import Juntas
from simlab.classes.no_class import require_class
from simlab.classes.norm_ball import FunctionSpace, build_class_space, compute_size_ratio
from simlab.spaces.labels import get_diameter
from simlab.spaces.levels import build_continuous_space
from simlab.spaces.series import Kernel, LinearKernel
from simlab.toolkit import has_members_of

from .affine import AffineKernel
from .row_learner import RowLearner

_STATIC_MIXTURE_CLASSES = (Experts, Convex)
_MAX_KERNEL_ROUNDS = 20_000
_MAX_FAST_KERNEL_ROUNDS = 4096


class SpaceLearner(RowLearner):
    """A learner in the function space of `for_class`, with labels relative to that space's centre.

    Parameters
    ----------
    for_class : FunctionClass, optional
        The class whose features or kernel the learner uses. Default: the game's class. There is a
        regret bound if the two classes differ at most in their size.
    """

    takes_vector_labels: ClassVar[bool] = True

    for_class: simlab.Spec[simlab.FunctionClass] | None = None

    @abstractmethod
    def compute_class_bound(self, ratio: float = 1.0) -> float | None:
        """Return the regret bound against `target_class` scaled by `ratio` ≥ 1, after the game.

        The bound holds under squared loss without delays, regardless of the game's class.
        """

    @cached_property
    def target_class(self) -> simlab.FunctionClass:
        """The class given by `for_class`, or else the game's class."""
        return self.part(self.for_class) if self.for_class else self.game.function_class

    @cached_property
    def space(self) -> FunctionSpace:
        target = self.target_class
        if target.combines_columns():
            return AffineKernel.from_forecasts(self.game)
        if has_members_of(target, Juntas):
            return LinearKernel(self.game, target.greatest_change(1.0) or 1.0, centre=0.0)
        return build_class_space(target) or self._create_default_space()

    def _create_default_space(self) -> FunctionSpace:
        """Create a Lipschitz space whose functions can vary by one label range over the bounds."""
        if self.game.dimension > 1:  # there the space is too large to be a default
            require_class(self.target_class)
        slope = self.game.label_width / (get_diameter(self.game) or 1)
        return build_continuous_space(self.game, lambda distance: slope * distance)

    def _select_kernel(self) -> Kernel | None:
        """Return the kernel to use, or None for the feature form."""
        return None

    def _compute_squared_bound(self) -> float | None:
        target = self.target_class
        ratio = compute_size_ratio(self.game.function_class, target)
        if ratio is None:
            return self.no_bound("`for_class` differs from the game's class in more than its size.")
        if target.combines_columns():
            is_covered = any(has_members_of(target, base) for base in _STATIC_MIXTURE_CLASSES)
        else:
            is_covered = bool(build_class_space(target))
        if not is_covered:
            return self.no_bound("No features or kernel are known to span the class's members.")
        return self.compute_class_bound(max(ratio, 1.0))


class KernelLearner(SpaceLearner):
    """A learner that can use the space's kernel instead of its features.

    Parameters
    ----------
    form : str
        `kernel` is exact, and its cost per round grows with t. `features` is approximate, at a
        constant cost. `auto` selects `kernel` only for a short game that needs many features: more
        than the horizon, or more than 1,024 with a horizon of at most 4,096.
    """

    form: Literal["auto", "features", "kernel"] = "auto"

    def check_game(self) -> None:
        super().check_game()
        space, horizon = self.space, self.game.horizon  # raises if the class has no space
        if self.form == "kernel" and not isinstance(space, Kernel):
            message = "only `linear` and `rkhs` have a kernel in closed form. Remove `form`."
            raise simlab.InputError(message, ("form",))
        if self.form == "kernel" and horizon > _MAX_KERNEL_ROUNDS:
            raise simlab.InputError(
                f"the kernel form's limit is {_MAX_KERNEL_ROUNDS:,} rounds, and the game has "
                f"{horizon:,}. Use `form: features`.",
                ("form",),
            )

    def _select_kernel(self) -> Kernel | None:
        space, horizon = self.space, self.game.horizon
        if self.form == "features" or not isinstance(space, Kernel):
            return None
        degree = space.choose_degree()
        is_cheaper = horizon < space.count_features(degree) and horizon <= _MAX_KERNEL_ROUNDS
        is_needed = horizon <= _MAX_FAST_KERNEL_ROUNDS and not space.is_tail_negligible(degree)
        return space if self.form == "kernel" or is_cheaper or is_needed else None

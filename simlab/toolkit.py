"""Building blocks for advanced plugins: all that the built-in plugins use of simlab's internals.

A plugin needs only `import simlab`. This module adds what makes one fast or general: Numba
helpers, lazy example sequences, forecast tables, and the types of a search and of a table.
"""

lazy from simlab.compiler import jit
lazy from simlab.compiler.interfaces import Interface
lazy from simlab.compiler.values import (
    compute_dot,
    get_coordinate,
    get_row,
    is_compiled,
    is_float_in_range,
    set_row,
)
lazy from simlab.complexity.best_loss import is_within_label_range, uses_loss_argument
lazy from simlab.core.cost import ExecutionProfile
lazy from simlab.core.draw import get_draw_mean
lazy from simlab.core.errors import suggest_name
lazy from simlab.core.exact import Bisection, compute_sort_keys
lazy from simlab.core.limits import MAX_DIMENSION, MAX_EXACT_BITS
lazy from simlab.core.table_metadata import TableMetadata
lazy from simlab.forecasts.forecast import (
    NO_VERSION,
    ExampleHistory,
    ForecastFeed,
    get_active_version,
)
lazy from simlab.forecasts.lead_errors import LeadErrorModel, compute_entries, compute_entry
lazy from simlab.forecasts.ranks import count_below_linear, count_cuts_below, find_insertion_index
lazy from simlab.forecasts.sequences import (
    ArraySequence,
    ChainedSequence,
    CyclicSequence,
    ExampleSequence,
    LazySequence,
)
lazy from simlab.forecasts.table import ForecastTable
lazy from simlab.kernel.rounds import replay_rounds
lazy from simlab.kernel.session import GameSession
lazy from simlab.kernel.stream import allocate_labels, get_scalar_range
lazy from simlab.kernel.validation import ReturnValidator
lazy from simlab.plugins.adversary import StreamMetadata, is_committed
lazy from simlab.plugins.draw_independence import has_independent_draws
lazy from simlab.plugins.function_class import compute_best_by_round
lazy from simlab.plugins.game import UNBOUNDED_LABEL_RANGE, ConfiguredDelays
lazy from simlab.plugins.learner import uses_play
lazy from simlab.plugins.method_markers import enable_if, mark_class_agnostic, mark_forwarding
lazy from simlab.plugins.overrides import covers_delays, has_members_of, overrides_method
lazy from simlab.plugins.parameters import Bounds, Interval, reject_value
lazy from simlab.plugins.precomputing import PrecomputingAdversary
lazy from simlab.plugins.searching import (
    DEFAULT_TRIALS,
    Attack,
    ErrorInjectingPredictor,
    ForecastErrors,
    PrivateGame,
    PrivateGameRunner,
    StreamGrid,
    fixed_stream,
    list_axis_directions,
)
lazy from simlab.spaces.convex_sets import ConvexSet
lazy from simlab.tables.frames import as_frame
lazy from simlab.tables.ranges import resolve_ranges
lazy from simlab.tables.request import SerializedFrame, TableRequest
lazy from simlab.tables.rounds import TableRounds, check_example_size, read_rounds

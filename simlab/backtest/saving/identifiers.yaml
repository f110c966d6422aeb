# What a saved learner calls each class, function and attribute, and where that is in the code now:
#
#   stored identifier:
#     current module:name: {stored attribute, stored attribute: current name, ...}
#
# Stored names never change. Scenario keys are public, so they are stored as they are and not listed.
#
# - To move or rename a class, change its path. To rename an attribute, write `stored: current`.
# - To add an attribute, append it, and add a step to migrations.py that sets it in older files.
#   An attribute whose meaning changes is a new attribute.
# - To remove an attribute, write `stored: removed`. Migration steps can still read it.
# - To remove a class, delete its entry. A learner that held it is rebuilt from its rounds.

aggregation:
  simlab.classes.aggregation:Aggregation: {_steepest: _max_slope}
analytic:
  simlab.classes.analytic:Analytic: {}
modulus:
  simlab.classes.approximation:ContinuityModulus: {_changes: _max_changes, _distances}
besov:
  simlab.classes.besov:Besov: {}
bounded_variation:
  simlab.classes.bounded_variation:BoundedVariation: {}
convex:
  simlab.classes.convex:Convex: {experts}
experts:
  simlab.classes.experts:Experts: {}
finite:
  simlab.classes.finite:Finite: {functions}
functionals:
  simlab.classes.functionals:Functionals: {}
functions.constant:
  simlab.classes.functions:ConstantFunction: {}
holder:
  simlab.classes.holder:Holder: {}
juntas:
  simlab.classes.juntas:Juntas: {_all: _full_net, _choices: _coefficients}
juntas.table:
  simlab.classes.juntas:_compute_table: {}
line:
  simlab.classes.line:Line: {rounds: round_indices}
line_class:
  simlab.classes.line_class:LineClass: {}
linear:
  simlab.classes.linear:Linear: {}
lipschitz:
  simlab.classes.lipschitz:Lipschitz: {}
finite_class:
  simlab.classes.listed:FiniteClass: {}
listed_class:
  simlab.classes.listed:ListedClass: {}
net:
  simlab.classes.listed:Net: {size, values, error, is_example}
monotone:
  simlab.classes.monotone:Monotone: {}
no_class:
  simlab.classes.no_class:NoClass: {}
norm_ball:
  simlab.classes.norm_ball:NormBall: {}
path_length:
  simlab.classes.path_length:PathLength: {}
ramps:
  simlab.classes.ramps:Ramps: {}
runs:
  simlab.classes.ramps:_RampRanges: {_feet: _offsets, firsts: start_indices, lengths,
    lines: evaluate_ramps, spacing}
rkhs:
  simlab.classes.rkhs:Rkhs: {}
fat:
  simlab.classes.fat_shattering:FatDimension: {size, exact: is_exact}
smooth_class:
  simlab.classes.smooth_class:SmoothClass: {}
sobolev:
  simlab.classes.sobolev:Sobolev: {}
switching:
  simlab.classes.switching:Switching: {experts}
thresholds:
  simlab.classes.thresholds:Thresholds: {}
cost:
  simlab.core.cost:Cost: {memory, remedy, seconds}
draw:
  simlab.core.draw:Draw: {mean}
input_error:
  simlab.core.errors:InputError: {message, path}
seed:
  simlab.core.seeds:Seed: {seed, replicate, role, parts: spawn_key}
by_series:
  simlab.learners.baselines.series_state:SeriesState: {_arrays, _first: _initial_array, _has_series,
    _place: _series_axis}
constant:
  simlab.learners.baselines.constant:Constant: {_prediction}
last_label:
  simlab.learners.baselines.last_label:LastLabel: {_has_lag, _is_real: _has_real_labels,
    _place: _lag_index, labels: last_labels, rounds: last_rounds}
river:
  simlab.learners.baselines.river:River: {_model, _names: _feature_names, clipped_predictions}
running_quantile:
  simlab.learners.baselines.running_quantile:_RunningQuantile: {counts: label_counts, labels,
    quantile}
backlog:
  simlab.learners.delays.backlog:Backlog: {_delay_of_arrived: _received_delay,
    _earlier_cost: _past_epoch_cost, _total_delay, labels: label_count, rounds: round_count}
interleaved:
  simlab.learners.delays.interleaved:Interleaved: {_awaited: _pending_counts, _played: _round_count,
    parts}
advice:
  simlab.learners.experts.advice:AdviceCache: {_block, _dimension, _examples, _expected: _sequence,
    _filled: _imputed_row, _first: _block_start, _is_exact, _is_example: _is_identity,
    _may_sleep: _has_sleeping_experts, _net, _single: _single_row}
expert_weights:
  simlab.learners.experts.exponential_weights:ExpertWeights: {_greatest: _max_spread, _rate,
    clipping_hurt: has_clipping_loss, complexity, exceeded_range: has_exceeded_range,
    excess: excess_loss, game, loss}
exponential_weights_learner:
  simlab.learners.experts.exponential_weights:ExponentialWeightsLearner: {_backlog,
    _draws: _sampling_rng, _expected: _committed_examples, _rate, _sampled: _is_sampled, weights}
hedge:
  simlab.learners.experts.hedge:Hedge: {}
hedge.listed_weights:
  simlab.learners.experts.hedge:ListedWeights: {_advice, _checks_clipping: _needs_clipping_check,
    _experts: _advice_cache, _halvings: _base2_rate, _high, _least: _min_total, _losses, _low,
    _totals, _weights, net, records, stride}
path_grid:
  simlab.learners.experts.path_grid:PathGrid: {levels: level_count, cells: cell_count,
    cuts: bin_count, step_weight, complexity, excess: excess_loss}
path_weights:
  simlab.learners.experts.path_weights:PathWeights: {_cells, _fits: _likelihoods, _left, _levels,
    _losses, _messages, _right, _step: _step_weight, _totals, _tree, grid}
aar:
  simlab.learners.kernels.aar:Aar: {_regressor}
affine_kernel:
  simlab.learners.kernels.affine:AffineKernel: {_constant, _origin, _scale}
defence:
  simlab.learners.kernels.defensive:DefensiveRegressor: {_prediction, features, function, high, low,
    own: prediction_weights, power, reach: label_radius, share: norm_ratio}
defensive:
  simlab.learners.kernels.defensive:Defensive: {_rate, _regressor}
expansion:
  simlab.learners.kernels.expansions:Expansion: {_nodes, _values, _width, features, norm, weights}
expansion_learner:
  simlab.learners.kernels.expansions:ExpansionLearner: {}
feature_expansion:
  simlab.learners.kernels.expansions:FeatureExpansion: {_longest: _max_norm, features}
kernel_expansion:
  simlab.learners.kernels.expansions:KernelExpansion: {_round, _width, features}
tree_expansion:
  simlab.learners.kernels.expansions:TreeExpansion: {_cells, _nodes, _scales, tail: tail_error,
    weights}
sections:
  simlab.learners.kernels.expansions:_KernelSections: {_longest: _max_norm, _points,
    _seen: _point_count, _space}
forgetting_ridge:
  simlab.learners.kernels.forgetting_ridge:ForgettingRidge: {_departures: _deviations, _factor,
    _memory: _decay, _outlier: _outlier_factor, _penalty, _unfitted: _unfitted_count, coefficients,
    count: row_count, highs: input_maxima, input_means, lows: input_minima, means, products,
    typical_error: mean_error, variances, weight: total_weight}
gradient_descent.descent:
  simlab.learners.kernels.gradient_descent:DescentRegressor: {_prediction, _squared_features,
    centre_loss, features, function, loss, radius, scale, squared_norm}
gradient_descent:
  simlab.learners.kernels.gradient_descent:GradientDescent: {_regressor}
gram_ridge:
  simlab.learners.kernels.kernel_aar:GramRidge: {_count: _point_count, _last: _last_round,
    _packed: _packed_factor, _points, _ridge, _space, _whitened: _whitened_labels, log_det, penalty}
kernel_aar:
  simlab.learners.kernels.kernel_aar:KernelAar: {}
nearest_neighbours:
  simlab.learners.kernels.nearest_neighbours:NearestNeighbours: {_distances,
    _found: _nearest_indices, _nearest: _nearest_distances, _rate, _scales, count: row_count, means,
    relevances, rows, variances}
feature_ridge:
  simlab.learners.kernels.ridge:FeatureRidge: {_factor, _map: _feature_map, _ridge, _row, _values,
    features, log_det, penalty}
ridge:
  simlab.learners.kernels.ridge:Ridge: {log_det, penalty}
tree_ridge:
  simlab.learners.kernels.ridge:TreeRidge: {_cells, _factors, _is_least: _is_scalar, _row,
    _variances, log_det, penalty, tail: tail_error}
regressor:
  simlab.learners.kernels.row_learner:Regressor: {features}
row_learner:
  simlab.learners.kernels.row_learner:RowLearner: {_centre, _high, _listing: _block_map, _low,
    _point, _predicted: _predicted_round, _real_labels: _has_real_labels, _regressor, _row}
row_rounds:
  simlab.learners.kernels.row_learner:_RegressorAdapter: {}
series_history:
  simlab.learners.kernels.series_history:SeriesHistory: {_are_forecasts: _has_forecasts, _columns,
    _first_lag: _lag_start, _last_read: _last_read_round, _last_remembered: _last_recorded_round,
    _numbers: _scalars, _origins, _standardises: _is_standardised, _width, has_label, inputs,
    is_spoilt: needs_reset, is_tame: is_outlier_free, is_wild_label: is_outlier_label, label,
    last_label, level, scale, column_factors}
kernel_learner:
  simlab.learners.kernels.space_learner:KernelLearner: {}
space_learner:
  simlab.learners.kernels.space_learner:SpaceLearner: {own_class: target_class, space}
table_learner:
  simlab.learners.kernels.table_learner:TableLearner: {_first_guessed: _initial_column_start,
    _fits_change: _is_differenced, _has_learnt, _offset_steps: _offset_step_count,
    _round: _round_buffer, _used: _input_indices, _waiting: _pending, _width, errors: error_stats,
    history, offset, quantile}
ada_hedge:
  simlab.learners.mixtures.adahedge:AdaHedge: {}
adaptive_weights:
  simlab.learners.mixtures.adahedge:AdaptiveWeights: {gap, totals, variance, widest: max_spread}
auto:
  simlab.learners.mixtures.auto:Auto: {_clipping_cost, _first_signed_round, _lag_start, _lag_stop}
series_weights:
  simlab.learners.mixtures.series_weights:SeriesWeights: {_candidates, _local_rule, _local_states,
    _max_regrets, _selector, _selector_states, _series, _series_coordinate, shared_rule}
series_ml_poly:
  simlab.learners.mixtures.series_weights:_SeriesMlPoly: {}
damped_ensemble:
  simlab.learners.mixtures.auto:_DampedEnsemble: {_first_informed: _first_informed_round,
    _label_history, _rounds: _round_count}
regressions:
  simlab.learners.mixtures.auto:_RegressionEnsemble: {}
damped_adaptive_weights:
  simlab.learners.mixtures.auto_weights:DampedAdaptiveWeights: {_head_start: _initial_bias, damper,
    gap, variance, widest: max_spread}
damped_polynomial_weights:
  simlab.learners.mixtures.auto_weights:DampedPolynomialWeights: {_head_start: _initial_bias,
    damper, greatest_square: max_square, potential}
damper:
  simlab.learners.mixtures.auto_weights:RegretDamper: {greatest: max_regret,
    left_out: clipped_regrets}
combiner:
  simlab.learners.mixtures.combiner:Combiner: {_overshoot}
ensemble:
  simlab.learners.mixtures.ensemble:Ensemble: {_advice, _backlog, _has_parts: _has_sublearners,
    _has_weights, _means, _range: _label_range, _recorded: _weight_history, _sequence, _stride,
    _waiting: _pending, parts, rule}
fixed_share:
  simlab.learners.mixtures.fixed_share:FixedShare: {}
shared_weights:
  simlab.learners.mixtures.fixed_share:FixedShareWeights: {_horizon, _rate, _share,
    _shared: _posterior}
follow_the_leader:
  simlab.learners.mixtures.follow_the_leader:FollowTheLeader: {}
leaders:
  simlab.learners.mixtures.follow_the_leader:LeaderWeights: {_spreads, _totals}
exponential_weights:
  simlab.learners.mixtures.mixture:ExponentialWeights: {_horizon, _log_inverse_prior,
    _range: _loss_range, _rate, log_weights}
mixture:
  simlab.learners.mixtures.mixture:Mixture: {}
weighted_ensemble:
  simlab.learners.mixtures.mixture:WeightedEnsemble: {rule}
ml_poly:
  simlab.learners.mixtures.ml_poly:MlPoly: {}
polynomial_weights:
  simlab.learners.mixtures.ml_poly:PolynomialWeights: {greatest_square: max_square, potential,
    squares, totals}
combining_rule:
  simlab.learners.mixtures.rule:CombiningRule: {}
weighted_mean:
  simlab.learners.mixtures.rule:WeightedMean: {_awake: _imputed_advice, _losses, _weights, loss}
waiting_advice:
  simlab.learners.mixtures.advice_buffer:AdviceBuffer: {_longest_delay: _max_delay, _rounds, _rows}
aggregating:
  simlab.learners.nets.aggregating:Aggregating: {}
entropy_nets:
  simlab.learners.nets.entropy_nets:EntropyNets: {_parts_by_ball: _specs_by_ball}
cell_net:
  simlab.learners.nets.expert_nets:CellNet: {_cells, _count: _value_count, error, game, log_size,
    numbers: weight_count}
expert_net:
  simlab.learners.nets.expert_nets:ExpertNet: {error, game, log_size, numbers: weight_count}
listed_net:
  simlab.learners.nets.expert_nets:ListedNet: {_net, _prior, error, game, log_size,
    numbers: weight_count}
cell_weights:
  simlab.learners.nets.expert_nets:_CellNetRegressor: {_advice, _cell, _mixing, _scores, _weights,
    cells}
bayes_regressor:
  simlab.learners.nets.expert_nets:_BayesRegressor: {}
expert_nets.listed_weights:
  simlab.learners.nets.expert_nets:_ListedNetRegressor: {_advice, _mixing, _weights, features,
    scores}
members:
  simlab.learners.nets.expert_nets:_NetFeatureMap: {_net}
linear_grid:
  simlab.learners.nets.net_choice:_LinearGrid: {_points: _point_count, _radius,
    count: feature_count}
change:
  simlab.learners.nets.net_choice:_get_max_change: {}
aggregating_ensemble:
  simlab.learners.nets.net_learner:AggregatingEnsemble: {rule}
net_ensemble:
  simlab.learners.nets.net_learner:NetEnsemble: {own_class: target_class}
one_net:
  simlab.learners.nets.net_learner:_NetLearner: {}
path_cells:
  simlab.learners.nets.path_cells:PathCells: {_regressor}
cell_means:
  simlab.learners.nets.path_cells:_CellMeanRegressor: {_cell, cells, counts, sums}
bayes_rule:
  simlab.learners.nets.bayes:BayesRule: {}
aggregating_rule:
  simlab.learners.nets.substitution:AggregatingRule: {_advice, _game, _high, _log_inverse_prior,
    _low, _mixing, _real_labels: _has_real_labels, _row, _scores, _weights}
mixing:
  simlab.learners.nets.substitution:MixingConfig: {strong: is_strong, temperature, middle: midpoint,
    half: half_width}
universal:
  simlab.learners.nets.universal:Universal: {_learners: _learner_specs}
zigzag_net:
  simlab.learners.nets.zigzag_net:ZigzagNet: {cells: cell_count, error, game, log_size,
    numbers: weight_count, steps: step_count}
zigzag_weights:
  simlab.learners.nets.zigzag_net:_ZigzagRegressor: {_advice, _cell, _cells: _cell_count,
    _exponents, _fractions, _low, _mixing, _powers, _scale, _steps: _step_count, _weights}
additive_tree:
  simlab.learners.trees.additive_tree:AdditiveTree: {_depth, _space: _scaling, _trees}
aggregate_tree:
  simlab.learners.trees.aggregate_tree:AggregateTree: {}
aggregate_tree.descent:
  simlab.learners.trees.aggregate_tree:_AdaGradTrees: {depth, high, leaves, loss, low, nodes, rates,
    shares: fractions, space: scaling, steepest: max_slope, values}
bettors:
  simlab.learners.trees.coin_betting:CoinBettingModel: {high, loss, low, nodes, steepest: max_slope}
dyadic_tree:
  simlab.learners.trees.dyadic_tree:DyadicTree: {_depth, _space: _scaling, _tree}
complete_trees:
  simlab.learners.trees.forest:CompleteForest: {_prediction, depth, leaves, stakes: initial_wealth}
growing_cells:
  simlab.learners.trees.adaptive_partition:AdaptivePartition: {_added_by_splits: _split_complexity,
    _backlog, _crossed_splits: _stale_label_count, _crowds: _round_lists, _cuts,
    _first_count: _initial_cell_count, _horizon, _largest_crowd: _max_cell_size,
    _split_before: _last_split_round, _steps, _values, capacity, paths}
crowds:
  simlab.learners.trees.adaptive_partition:_CellRoundLists: {sizes, latest: heads, earlier: links}
growing_tree:
  simlab.learners.trees.growing_tree:GrowingTree: {_cells, _next_review: _next_check_round,
    _space: _scaling}
path_tree:
  simlab.learners.trees.path_tree:PathTree: {_asked_rate: _requested_rate, _cell,
    _earlier_regret: _past_epoch_regret, _fresh: _initial_nodes, _leaves: _leaf_count, _mean_delay,
    _outside: _outside_odds, _tree, _tuned_switches: _tuned_variation, cell_count, high, horizon,
    log_odds, loss, low, rate, steepest: max_slope, switch: switch_weight, switches: variation}
absolute:
  simlab.losses:Absolute: {}
losses.log:
  simlab.losses:Log: {}
pinball:
  simlab.losses:Pinball: {}
squared:
  simlab.losses:Squared: {}
losses.zero_one:
  simlab.losses:ZeroOne: {}
shaped:
  simlab.losses:_ShapedLoss: {}
metrics.zero_one:
  simlab.metrics:ZeroOneMetric: {}
adversary:
  simlab.plugins.adversary:Adversary: {}
stream_facts:
  simlab.plugins.adversary:StreamMetadata: {bounds, dimension, exact, rows: row_count, label_range,
    label_shape, complex_labels, has_recorded_forecasts, notes, hindsight_notes, columns,
    label_columns, timeline, columns_are_forecasts, sleeping, label_delays, lags, table}
table_facts:
  simlab.core.table_metadata:TableMetadata: {unstated_bounds: has_inferred_bounds,
    categories: is_categorical, lags, series_columns, series_names, series: series_indices,
    upcoming: unlabelled_examples, past: history, early_rows}
compiled:
  simlab.compiler.decorator:compiled: {}
component:
  simlab.plugins.component:Component: {_arguments, _given: _configured,
    _part_count: _subcomponent_count, _seed, game, rng}
function_class:
  simlab.plugins.function_class:FunctionClass: {}
game:
  simlab.plugins.game:Game: {horizon, loss, function_class, label_range, bounds, dimension, metric,
    exact, label_shape, complex_labels, columns, columns_are_forecasts, sleeping, lags, has_series,
    has_predictor, has_recorded_forecasts, delayed, longest_delay, stated_delays, feed, stand_ins}
stated_delays:
  simlab.plugins.game:ConfiguredDelays: {mean, longest, drops}
state:
  simlab.loading.instances:InstanceState: {_changed: _changed_names, _pickled: _pickled_attributes}
keys:
  simlab.plugins.parameters:StrictModel: {}
key:
  simlab.plugins.parameters:key: {}
learner:
  simlab.plugins.learner:Learner: {_has_drawn, _quantities, _sequence, clipped_predictions, game,
    no_bound_reason, restarts}
transductive_learner:
  simlab.plugins.learner:TransductiveLearner: {examples}
loss:
  simlab.plugins.loss:Loss: {}
create_alias:
  simlab.loading.pickling:_create_alias: {}
return_argument:
  simlab.loading.pickling:_return_argument: {}
metric:
  simlab.plugins.predictor:Metric: {}
spec:
  simlab.loading.spec:Spec: {_default_arguments, _given: _configured, _mutable: _mutable_values,
    keys, plugin, reference}
live_learner:
  simlab.backtest.live_learner:LiveLearner: {_bounds, _facts: _metadata, _longest_delay: _max_delay,
    _rows, _scenario, _waiting: _pending, _widening: _expander}
live_data:
  simlab.backtest.live_setup:LiveData: {}
waiting:
  simlab.backtest.pending_rounds:PendingRounds: {_examples, _rounds,
    last_labelled: last_labelled_index}
widening:
  simlab.backtest.range_expansion:RangeExpander: {_checked_game: _validation_game,
    _checks: _validates_game, _delays, _follows_examples: _tracks_examples,
    _follows_labels: _tracks_labels, _is_range_open: _is_range_unset,
    _is_told_range: _exposes_range, _keeps_rounds: _stores_rounds, _label_range, _labels, _learner,
    _name, _next_admission: _next_category_round, _places: _indices, _points, _replicate,
    _seen: _is_observed, _sequence, _setup, _shown: _is_visible, _shows_series: _exposes_series,
    _spec, _stated_delays: _configured_delays, _timing, bounds, categories: is_category, columns,
    has_series, hides_categories, horizon, rounds: round_count}
create_typed_container:
  simlab.backtest.saving.pickler:create_typed_container: {}
load_code:
  simlab.backtest.saving.pickler:load_code: {}
create_named_tuple:
  simlab.backtest.saving.table:create_named_tuple: {}
create_class:
  simlab.backtest.saving.user_code:create_class: {}
set_class_state:
  simlab.backtest.saving.user_code:set_class_state: {}
record:
  simlab.scenario.model:Record: {}
scenario:
  simlab.scenario.model:Scenario: {}
timing:
  simlab.scenario.model:Timing: {}
setup:
  simlab.scenario.setup:Setup: {bounds, checkpoints, dimension, directory, facts: metadata, horizon,
    label_range, metric, scenario, bound_parameters}
loss_shape:
  simlab.solvers.loss_shape:LossShape: {curvature, over, under}
sorted_rounds:
  simlab.solvers.sorted_rounds:SortedRounds: {centre: label_offset, ends: is_group_end, keys,
    labels, ranked: label_ranking}
disk:
  simlab.spaces.domains:Disk: {_planar: _is_planar, reach: disk_radius}
domain:
  simlab.spaces.domains:AnalyticDomain: {radius}
ellipse:
  simlab.spaces.domains:Ellipse: {width}
strip:
  simlab.spaces.domains:Strip: {turn: frequency, width}
powers:
  simlab.spaces.domains:_PowerFeatures: {_curve, _origin, _scale, _sizes: _amplitudes,
    count: feature_count}
feature_map:
  simlab.spaces.feature_map:FeatureMap: {count: feature_count}
listing:
  simlab.spaces.feature_map:BlockFeatureMap: {_expected: _queue, _expected_from: _queue_start,
    _first: _block_start, _rounds_at_once: _rounds_per_block, _rows, _stop: _block_stop,
    count: feature_count, example: exact_example}
feature_map.table:
  simlab.spaces.feature_map:_FeatureTableWriter: {_features}
landmarks:
  simlab.spaces.features:NystromFeatures: {_left: _residual_trace, _points: _landmarks, _space,
    _triangle: _cholesky_factor}
cell_tree:
  simlab.spaces.levels:CellTree: {_axes, _children, _line: _axis_values, _low: _origin,
    _place: _position, _scale, _used: _node_count, nodes, subdivisions, turns: branches, values}
levels:
  simlab.spaces.levels:MultilevelSpace: {game, sides: side_lengths, axes: split_axes, degree,
    power: norm_exponent, sizes: norm_bounds, tails: tail_bounds}
boxes:
  simlab.spaces.partitions:GridPartition: {_change: _modulus, _low: _origin, _parts: _grid_shape,
    _sides: _cell_sides, count: cell_count}
zigzags:
  simlab.spaces.partitions:PathPartition: {_change: _modulus, _farthest: _max_distance, _knots,
    _move: _step_size, _path, _start: _start_value, _times, _turns: _step_count,
    _zigzag: _lattice_path, count: cell_count}
rules:
  simlab.spaces.game_protocol:GameLike: {_is_protocol}
coordinates:
  simlab.spaces.series:AffineFeatures: {_constants, _origin, _scale, count: feature_count}
gaussian_kernel:
  simlab.spaces.series:GaussianKernel: {}
kernel:
  simlab.spaces.series:Kernel: {}
linear_kernel:
  simlab.spaces.series:LinearKernel: {}
series.series:
  simlab.spaces.series:SeriesSpace: {centre, game, norm}
szego_kernel:
  simlab.spaces.series:SzegoKernel: {}
monomials:
  simlab.spaces.series:_MonomialFeatures: {_axes, _damping, _origin, _parents, _ratios, _scale,
    _scaled: _scaled_point, count: feature_count}
taylor:
  simlab.spaces.series:_TaylorKernel: {scale}
spline_ball:
  simlab.spaces.spline_ball:SplineBall: {game, order, power: norm_exponent, radius}
further_rows:
  simlab.tables.live_rows:LiveRowReader: {_awaited: _pending_rows,
    _counts_days: _uses_local_time, _first_time, _has_dates, _kind: _time_kind,
    _latest: _last_label_time, _numbers: _series_indices, _serial: _next_row_id,
    _series: _histories, _spelling: _date_format, request}
further_rows.series:
  simlab.tables.live_rows:_LabelHistory: {labels, serials: row_ids, times}
request:
  simlab.tables.request:TableRequest: {example, label, forecast, time, label_time, categories,
    series, lags, calendar, where, missing, decimal, date_format, time_zone, header, sheet, shuffle,
    ignore_dates, labels_at_once: has_immediate_labels, experts: has_experts, keep_incomplete}
losses.linear:
  simlab.losses:Linear: {}
constant_vectors:
  simlab.classes.constant_vectors:ConstantVectors: {member_set}
ball:
  simlab.classes.constant_vectors:Ball: {}
simplex:
  simlab.classes.constant_vectors:Simplex: {}
convex_set:
  simlab.spaces.convex_sets:ConvexSet: {centre, high, low}
convex_set.box:
  simlab.spaces.convex_sets:Box: {}
convex_set.ball:
  simlab.spaces.convex_sets:EuclideanBall: {}
convex_set.simplex:
  simlab.spaces.convex_sets:ProbabilitySimplex: {_ones}
linear_learner:
  simlab.learners.linear.linear_learner:LinearLearner: {_has_real_labels, diameter, max_label_norm,
    member_set, point}
projected_descent:
  simlab.learners.linear.projected_descent:ProjectedDescent: {_distance, _rate}
adagrad:
  simlab.learners.linear.adagrad:Adagrad: {_total_norm}
coin_betting:
  simlab.learners.linear.coin_betting:CoinBetting: {_bet, _centre, _is_constrained, _max_wealth,
    _outcome_count, _outcome_sum, _radius, _wealth}
optimistic_descent:
  simlab.learners.linear.optimistic_descent:OptimisticDescent: {_total_error}

description: The maximum, minimum or median of Lipschitz functions costs about √T (Corollary 3.7).

# These classes are not convex, and no learner here is proved to reach the paper's √(kT) on them.
# The claim is a measurement: its range is 1/2, with room for a factor of ln T. The bounds that are
# proved treat the class as Lipschitz in k = 3 dimensions, and are T^(2/3) times logarithms.
# The labels are a member's own values, so that the bracket round the best loss is narrow.
replicates: 6
function_class: {type: aggregation, by: max, constant: 2}
adversary: {type: stochastic, dimension: 3, target: random}
record: {checkpoints: 1}

learners:
  aggregate: aggregate_tree
  boxes: box_tree
  constant: constant

sweep:
  function_class.by: [max, min, median]
  horizon: {from: 512, to: 32768, factor: 4}

expect:
  - {learner: aggregate, exponent: [null, 0.65], says: Regret grows about as √T.}
  - learner: boxes
    exponent: [null, 0.65]
    holds: false
    says: The control fails. A learner that ignores the aggregate pays for the dimension.
  - {learner: boxes, exponent: [null, 0.9], says: Its regret still grows more slowly than T.}
  - learner: constant
    exponent: [null, 0.9]
    holds: false
    says: The control fails. Not learning costs linear regret.

description: Late labels cost √D, from above and from below, and a forecast is still worth having.

# D is the total delay, about T times the delay. At this horizon and variation, the bound of
# rank_tree is 3.1·√(T + 2D) + 45. `untuned` keeps the rate that is best with no delay.
horizon: 8192
replicates: 12
adversary: {type: shattering, scale: 1, outlast_delay: true}
function_class: {type: bounded_variation, variation: 3}
predictor: {type: faulty, error_rate: 0.001}
record: {checkpoints: 8}

learners:
  transductive: rank_tree
  untuned: {type: rank_tree, rate: 0.137}
  forecast: forecast_tree
  online: dyadic_tree

sweep:
  together:
    description: [coins held through the delay, fresh coins, flips at one point, bisection]
    adversary:
      - {type: shattering, scale: 1, outlast_delay: true}
      - {type: shattering, scale: 1}
      - {type: greedy, examples: {type: grid, points: 1}}
      - nested
  timing.label_delay: [0, 3, 15, 63]

expect:
  - learner: transductive
    at_most: 3.1*sqrt(T+2*D) + 45
    says: Tuned to the delay, regret is at most of order √(T + 2D) on every stream.
  - learner: untuned
    at_most: 3.1*sqrt(T+2*D) + 45
    where: {description: flips at one point, timing.label_delay: 63}
    holds: false
    says: At the rate for no delay, it is not.
  - learner: transductive
    at_least: 0.5*sqrt(T+D)
    where: {description: coins held through the delay}
    says: Coins held through the delay force α·√((T + D)·fat)/4 on every learner.
  - learner: transductive
    at_least: 0.5*sqrt(T+D)
    where: {description: fresh coins, timing.label_delay: 63}
    holds: false
    says: Fresh coins do not.
  - learner: transductive
    exponent: [0.35, 0.65]
    against: T + D
    where: {description: coins held through the delay}
  - learner: forecast
    below: online
    factor: 0.5
    where: {description: bisection}
    says: On bisection a forecast that seldom errs halves the regret, at every one of these delays.

description: As the forecast error E grows, trusting the forecast goes from best to worst, and mixtures are robust.

# The examples lie in four clusters, each narrower than a cell of `dyadic_tree` and half a period
# of the target wide. The online learner fits a cluster's level, and a forecast reveals the rest.
# Up to std = 1e-6 no error reaches ε, so `trusting` is `rank_tree` on the forecast. Its regret is
# then at most the bound of `rank_tree`, 744, plus the Lipschitz constant times E. Larger errors
# make it restart. `robust` includes `forecast_tree`, which also splits its cells without a forecast.
horizon: 16384
replicates: 5
adversary:
  type: stochastic
  examples: {type: clustered, clusters: 4, spread: 1.0e-5}
  target: {type: sine, periods: 50000, amplitude: 0.5}
function_class: {type: lipschitz, constant: 157080, variation: 8}
predictor:
  type: noisy
  std: 0
  growth: 0
  longest_lead: 1
  metric: {type: epsilon_ball, epsilon: 1.0e-5}
record: {checkpoints: 1}

learners:
  trusting: restart
  online: dyadic_tree
  mixture: {type: mixture, of: [restart, dyadic_tree]}
  robust: robust

sweep:
  predictor.std: [0, 1.0e-7, 3.0e-7, 1.0e-6, 3.0e-6, 1.0e-5, 1.0e-4]

expect:
  - learner: trusting
    at_most: 744 + function_class.constant * E
    where: {predictor.std: [0, 1.0e-7, 3.0e-7, 1.0e-6]}
    says: Small errors add at most the Lipschitz constant times E.
  - learner: trusting
    at_most: 744
    where: {predictor.std: 1.0e-6}
    holds: false
    says: The control fails. The term in E is needed.
  - learner: robust
    at_most: 744 + sqrt(T * ln(3) / 2)
    where: {predictor.std: 0}
    says: "Consistency: at E = 0, robust is within its mixing term of the transductive bound."
  - learner: online
    at_most: 744 + sqrt(T * ln(3) / 2)
    where: {predictor.std: 0}
    holds: false
    says: The control fails. The online learner is not consistent.
  - learner: robust
    below: online
    margin: 94.9   # √(T·ln 3 / 2)
    says: "Robustness: at every E, robust is within its mixing term of the online learner."
  - learner: trusting
    below: online
    margin: 94.9
    where: {predictor.std: 1.0e-4}
    holds: false
    says: The control fails. Trusting the forecast is not robust.
  - {learner: mixture, below: trusting, margin: 75.4}   # √(T·ln 2 / 2)
  - {learner: mixture, below: online, margin: 75.4}

description: Well-placed errors cost about M/2 if they are isolated, and √(MT) if they derail the forecast.

# The search chooses the stream, the M wrong rounds and the wrong values, for each learner anew.
# Against variation 2, the bound of rank_tree is below 2.1·√(2T). Against variation 1, no learner
# has less than about 0.95·√T. The mixing term of robust is √(T·ln 3 / 2).
horizon: 1024
replicates: 5
adversary: {type: worst_case, trials: 20}
function_class: {type: bounded_variation, variation: 2}
predictor: {type: faulty, mistakes: 4, pattern: worst}
record: {checkpoints: 1}

learners:
  forecast_tree: forecast_tree
  restart_mixture: restart_mixture
  robust: robust

sweep:
  together:
    predictor.errors: [isolated, isolated, derailing]
    predictor.pattern: [random, worst, worst]
  predictor.mistakes: [4, 16, 64, 256]

expect:
  - learner: forecast_tree
    at_least: M/2 + 0.95*sqrt(T - M)
    at_most: M/2 + 2.1*sqrt(2*T)
    where: &isolated {predictor.errors: isolated, predictor.pattern: worst}
    says: Under isolated errors, forecast_tree pays M/2 plus the transductive regret.
  - learner: robust
    at_least: M/2 + 0.95*sqrt(T - M)
    at_most: M/2 + 2.1*sqrt(2*T) + sqrt(T*log(3)/2)
    where: *isolated
    says: So does robust, with its mixing term.
  - learner: restart_mixture
    at_most: M/2 + 2.1*sqrt(2*T)
    where: {predictor.errors: isolated, predictor.pattern: worst, predictor.mistakes: [16, 64, 256]}
    holds: false
    says: The control fails. A learner that restarts pays more.
  - learner: forecast_tree
    at_least: M/2
    where: {predictor.pattern: random, predictor.mistakes: 256}
    holds: false
    says: The control fails. Errors at random do not cost M/2, whatever the stream.
  - learner: forecast_tree
    exponent: [0.4, 0.6]
    against: M + 1
    where: &derailing {predictor.errors: derailing}
    says: Under derailing errors, the regret of forecast_tree grows like √M.
  - learner: robust
    at_least: 0.39*sqrt(M*T) # just below √(MT/2π), which no learner escapes
    at_most: 2.1*sqrt(2*(M + 1)*T)
    where: *derailing
    says: That of robust is of order √(MT).
  - learner: forecast_tree
    at_most: M/2 + 2.1*sqrt(2*T)
    where: {predictor.errors: derailing, predictor.mistakes: [64, 256]}
    holds: false
    says: The control fails. Derailing errors cost more than isolated ones can.
  - {learner: robust, below: forecast_tree, factor: 2, says: robust is within twice forecast_tree.}
  - {learner: robust, below: restart_mixture, factor: 2, says: And within twice restart_mixture.}

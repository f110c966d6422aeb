description: Knowing which 4 of 8 coordinates move helps hedge, unless the system is damped (Appendix A).

# The paper's experiment: a sparse linear system, 43,750 juntas, and experts sampled by weight. It
# leaves the damping and the target's coordinates open, and its gap depends on both.
horizon: 1000
replicates: 20
label_range: [-4, 4]  # labels leave [0, 1]
function_class: juntas
adversary:
  type: stochastic
  dimension: 8
  bounds: [-1, 1]
  examples: {type: linear_system, support: 4}
noise: {type: gaussian, std: 0.1}

# The rates are the paper's √(8·ln K / T), which takes every loss to be at most 1.
learners:
  entire: {type: hedge, sampled: true, rate: 0.2924}                     # K = 43,750
  restricted: {type: hedge, support: seen, sampled: true, rate: 0.2269}  # K = 625

sweep:
  adversary.examples.radius: [0.999, 0.9]
  # `hyperplane` is a junta on the coordinates that move; `random` is any junta.
  adversary.target: [hyperplane, random]

expect:
  - learner: restricted
    below: entire
    where: {adversary.examples.radius: 0.999, adversary.target: hyperplane}
    says: With a nearly undamped system and a target on its support, the paper's gap appears.
  - learner: restricted
    below: entire
    margin: -1
    holds: false
    where: {adversary.examples.radius: 0.9}
    says: A damped system sends the examples to 0, where all experts agree, and the gap is gone.
  - learner: entire
    below: restricted
    where: {adversary.examples.radius: 0.999, adversary.target: random}
    says: With a target from the whole class the gap is reversed, as the 625 are no cover of it.

description: Which class suits real data? Bicycle rentals, by learners for classes of types I to III.

# The data is by Hadi Fanaee-T and João Gama, UCI Machine Learning Repository: see README.md.
loss: squared
adversary: {type: replay, file: bikes.csv, example: hr, label: bikers}
function_class: {type: bounded_variation, variation: 1000}

# Each learner mixes the balls of one class, and the last mixes several classes. All meet one
# benchmark, so their regrets compare. `linear` has no intercept.
learners:
  linear: {type: universal, classes: [linear]}
  analytic: {type: universal, classes: [{type: analytic, domain: ellipse}]}
  gaussian: {type: universal, classes: [rkhs]}
  sobolev: {type: universal, classes: [sobolev]}
  lipschitz: {type: universal, classes: [holder]}
  rough: {type: universal, classes: [{type: holder, order: 0.5}]}
  nets: {type: entropy_nets, for_class: {type: lipschitz, constant: 300}}
  universal: universal

sweep:
  together:
    adversary.example: [hr, temp]
    learners.nets.for_class.constant: [300, 1000]

expect:
  - learner: rough
    below: analytic
    factor: 0.5
    where: {adversary.example: hr}
    says: The rush hours are too sharp for analytic functions of moderate norm.
  - learner: analytic
    below: sobolev
    factor: 1.25
    where: {adversary.example: temp}
    says: Against the temperature, types II and III are close.
  - {learner: sobolev, below: linear, factor: 0.5}
  - {learner: universal, below: rough, factor: 1.1, says: The mixture of classes costs little.}
  - {learner: universal, below: sobolev}

description: What a forecast of the examples is worth, if it errs at random, where it hurts, or on real data.

replicates: 3
record: {checkpoints: 1}
adversary: nested
function_class: &variation {type: bounded_variation, variation: 2}

# The forecast is the truth, with this share of its rounds replaced.
predictor: {type: faulty, errors: isolated, error_rate: 0}

learners:
  knows the examples: rank_tree
  restarts at each miss: restart
  keeps the forecast: forecast_tree
  no forecast: growing_tree # forecast_tree without one
  last label: last_label
  robust: {type: robust, online: last_label}

sweep:
  together:
    description: [errors at random, errors where they hurt, real bicycle rentals]
    adversary:
      - nested # no online learner can learn on this stream
      - {type: worst_case, trials: 16} # a short search, against each learner anew
      # A year of hourly rentals against the temperature, by Fanaee-T and Gama: see README.md.
      - {type: replay, file: bikes.csv, example: temp, label: bikers, bounds: [0, 1]}
    predictor.pattern: [random, worst, random]
    function_class: [*variation, *variation, none]
    horizon: [4096, 4096, 8645]
  predictor.error_rate: [0, 0.01, 0.1, 0.5]

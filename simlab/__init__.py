"""simlab: a discrete-event laboratory for online learning, with exact regret."""

lazy from simlab.api.live import learner, load_learner
lazy from simlab.api.measuring import measure
lazy from simlab.api.playing import play
lazy from simlab.api.refuting import refute
lazy from simlab.api.results import Results, load
lazy from simlab.api.running import run
lazy from simlab.backtest.live_learner import LiveLearner
lazy from simlab.compiler import uncompiled
lazy from simlab.compiler.decorator import compiled
lazy from simlab.conformance import check
lazy from simlab.core.cost import Cost
lazy from simlab.core.errors import GameError, InputError
lazy from simlab.loading.spec import Spec
lazy from simlab.plugins.adversary import Adversary, ExampleSource
lazy from simlab.plugins.function_class import Function, FunctionClass
lazy from simlab.plugins.game import Game
lazy from simlab.plugins.learner import Draw, ForecastLearner, Learner, TransductiveLearner
lazy from simlab.plugins.loss import Loss
lazy from simlab.plugins.parameters import key
lazy from simlab.plugins.predictor import Predictor
lazy from simlab.plugins.searching import SearchingAdversary
lazy from simlab.solvers.best import Best

__version__ = "0.4.0"
__all__ = [
    "Adversary",
    "Best",
    "Cost",
    "Draw",
    "ExampleSource",
    "ForecastLearner",
    "Function",
    "FunctionClass",
    "Game",
    "GameError",
    "InputError",
    "Learner",
    "LiveLearner",
    "Loss",
    "Predictor",
    "Results",
    "SearchingAdversary",
    "Spec",
    "TransductiveLearner",
    "check",
    "compiled",
    "key",
    "learner",
    "load",
    "load_learner",
    "measure",
    "play",
    "refute",
    "run",
    "uncompiled",
]

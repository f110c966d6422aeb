"""A grammar of random learners: typical user code, and cases where Numba differs from Python.

The grammar is independent of the compiler's allowlist, so that it can find an error in that list.
In a production, `$name` stands for an expansion of that nonterminal.
"""

import random
import re
from string import Template
from textwrap import indent
from typing import NamedTuple

HORIZON = 12
DECORATOR = "@simlab.compiled"
_EDGE_CASE_PROBABILITY = 0.12
_LEAF_PROBABILITY = 0.35


class Productions(NamedTuple):
    """The expansions of one nonterminal. Each string separates its alternatives with `;`.

    Attributes
    ----------
    leaves
        Expansions that end the recursion.
    common
        Ordinary code, which seldom raises.
    edge_cases
        Code that raises, overflows, mixes types, or depends on a tie or an alias.
    """

    leaves: str
    common: str = ""
    edge_cases: str = ""


_GRAMMAR = {
    "float": Productions(
        "x; x; y; y; self.level; self.rate; z; 0.5; -1.5; 2.5; 0.1; RATE; Config.SCALE;"
        "self.weights[$index]; self.matrix[$index, $index]; self.rng.random()",
        """($float + $float); ($float - $float); ($float * $float); ($float * $int); (-$float);
        ($float / (1 + abs($float))); ($int / (t + 1)); ($float + $bool); ($float ** 2);
        ($float % 0.3); ($float // 0.3); abs($float); min($float, $float); max($float, $number);
        ($float if $bool else $number); float($number); math.sqrt(abs($number));
        math.exp(-abs($float)); math.log(1 + abs($number)); math.$total($float); np.$total($number);
        math.copysign($float, $float); math.hypot($float, $float); math.atan2($float, $float);
        np.clip($float, 0, 1); np.sign($float); np.maximum($float, $number); np.floor($float);
        self.game.clip($float); self.game.loss.value($float, y); shrink($number, $float);
        self.rng.normal($float, 0.5); self.rng.uniform(-1, 1); self.rng.exponential(2.0);
        self.rng.beta(1 + t, 2); $vector.$reduction(); np.$reduction($vector); ($vector @ $vector);
        np.dot($vector, $vector); np.linalg.norm($vector); $vector[$index]""",
        """math.inf; math.nan; -0.0; 1e308; 1e-320; ($number / $number); ($float // $number);
        ($float % $number); ($float ** $float); ($float ** $small); ($int ** -1); (0.0 ** $small);
        (2 ** -t); (10.0 ** (40 * t)); math.$partial($number); np.$partial($number);
        math.exp(1000 * $float); np.exp(1000 * $float); math.pow($float, $float);
        math.log($float, 2); math.fmod($float, $float); math.gamma($float); round($float, 1);
        round(2.675, 2); round(t / 20, 1); np.round(t / 2); divmod($float, $float)[1];
        min($float, math.nan); max(math.nan, $float); np.minimum(math.nan, $float);
        ($float or $float); ($bool and $float); np.float32($float); np.clip($float, 1, 0);
        $vector[$int]; $vector[t:].$reduction(); np.median($vector); np.var($vector);
        np.quantile($vector, $float); sum($vector); max($vector); np.trace($matrix);
        np.linalg.det($matrix); np.interp($float, self.prior, $vector);
        np.logaddexp($float, $float);
        sum(w * w for w in $vector); sum([w * x for w in $vector]); (x, y, 0.5)[$int];
        self.rng.normal(0.0, $float); self.rng.uniform($float, $float); self.rng.choice($vector);
        self.rng.gamma($float); (self.weights[0] / 0); (self.counts[0] / self.counts[1])""",
    ),
    "int": Productions(
        "t; t; self.count; 0; 1; 2; -3; 7; self.counts[$index]; self.game.horizon",
        """($int + $int); ($int - $int); ($int * $int); ($int // 2); ($int % 3); (-$int);
        ($int + $bool); abs($int); min($int, $int); max($int, $int); int($float); int($bool);
        round($float); math.floor($float); math.ceil($float); ($int if $bool else $int);
        ($int & $int); ($int >> 1); len($vector); np.argmax($vector); $vector.argmin();
        $mask.sum(); self.rng.integers(0, 5); self.rng.integers(3)""",
        """($bool + $bool); ($bool - $bool); ($bool * $bool); (-$bool); abs($bool); (~$int);
        ($int // $int); ($int % $int); ($int ** $small); (3 ** (5 * t)); (1 << (7 * t));
        ($int << $small); ($int >> (7 * t)); ($int ^ $int); (2 ** 62); (-2 ** 63); (2 ** 53 + 1);
        ($int * 6364136223846793005); int(1e19 * $float); math.floor(1e19 * $float); round(t / 2);
        round(5 * $int, -1); np.int32($int); np.uint8(t); np.sign($int); np.abs($int);
        math.gcd($int, $int); math.factorial(2 * t); ($int or $int); np.count_nonzero($vector);
        np.argsort($vector)[0]; np.argsort(np.arange(40) % 2)[t]; np.searchsorted($vector, $float);
        len($vector[$int:$int]); len(range($small, $small, $small)); sum($mask);
        self.rng.integers($int, $int); self.rng.choice(3, p=self.prior);
        self.rng.choice(3, p=$vector);
        self.rng.binomial(5, $float); self.rng.poisson(3.0); count_down($small)""",
    ),
    "bool": Productions(
        "self.flag; (x > 0.5); (y < x); (t % 2 == 0); True; (self.weights[$index] > x)",
        """($float < $float); ($number >= $number); ($int == $int); ($int != $int); (not $bool);
        ($bool and $bool); ($bool or $bool); (0 < $float <= 1); math.isnan($float);
        np.isfinite($float); $mask.any(); np.all($mask); (self.rng.random() < 0.5)""",
        """($bool & $bool); ($bool ^ $bool); ($bool > $bool); bool($number); (not $float);
        bool($mask); ($int in (1, 2)); ($bool is True); (2 ** 53 + t > 2.0 ** 53);
        isinstance($number, int); math.isclose($float, $float); np.allclose($vector, $vector);
        (self.previous is None); np.array_equal($vector, $vector)""",
    ),
    "vector": Productions(
        "self.weights; self.weights; self.gradient; self.prior; self.matrix[$index]",
        """($vector + $vector); ($vector - $number); ($float * $vector); ($vector * $vector);
        ($vector / (t + 1)); ($vector ** 2); (-$vector); np.$total($vector); np.abs($vector);
        abs($vector); np.exp(-np.abs($vector)); np.maximum($vector, $float); $vector.copy();
        np.clip($vector, -1, 1); np.where($mask, $vector, $float); np.array([1.0, x, $float]);
        np.zeros(3); np.full(3, $float); ($matrix @ $vector); np.cumsum($vector); $vector[::-1];
        self.rng.normal(size=3); self.rng.random(3)""",
        """self.short; self.short[:1]; self.counts; $mask; $matrix; $matrix[:, $index];
        $vector[$small:]; $vector[:$small]; $vector[::$small]; $vector[$mask]; $vector[self.counts];
        np.ones($small); np.arange(3); np.arange(0, 0.3, 0.1); np.linspace(0, $float, 3);
        np.array([$number, $number, $number]); np.full(3, $number); np.zeros_like($vector);
        ($vector / $vector); ($vector // $number); ($vector % $number); ($vector ** $small);
        ($mask + $mask); ($mask * $number); (self.counts ** $small); (self.counts // $int);
        np.$partial($vector); np.sign($vector); np.round($vector, 1); np.sort($vector);
        np.roll($vector, $small); np.diff($vector); np.append($vector[1:], $float);
        $vector.astype(np.int64); $vector.astype(np.float32); $matrix.sum(axis=0);
        np.linalg.solve($matrix, $vector); self.rng.permutation(3); self.rng.dirichlet($vector);
        np.array([x, math.nan, y]); TABLE""",
    ),
    "mask": Productions("(self.weights > x)", "($vector > $float); ($vector <= $vector)", "~$mask"),
    "matrix": Productions(
        "self.matrix",
        "np.outer($vector, $vector); ($matrix + np.eye(3)); ($float * $matrix); $matrix.T",
        "$matrix[:2]; ($matrix * $vector); ($matrix @ $matrix); np.linalg.inv($matrix)",
    ),
    "statement": Productions(
        "self.count += 1",
        """z = $float; z += $number; self.level = $float; self.level += self.rate * ($float - z);
        self.level *= $float; self.count += $int; self.count = $int; self.flag = $bool;
        self.weights[$index] += $float; self.weights[$index] = $number; self.counts[$index] += 1;
        self.matrix[$index, $index] -= $float; self.weights $inplace $vector;
        self.weights $inplace $float; self.gradient = $vector; z, self.level = self.level, $float;
        if $bool:\n$block; if $bool:\n$block\nelse:\n$block; for _ in range($small):\n$block;
        for i in range(len(self.weights)):\n    self.weights[i] += self.gradient[i] * $float;
        for i, w in enumerate($vector):\n    if $bool:\n        $jump\n    z += i * w;
        n = 0\nwhile n < 3 and $bool:\n    n += 1\n    z += $float""",
        """self.count = $float; self.count /= 2; self.level = $int; self.flag += $bool; z = $int;
        self.count *= 1000003 + t; self.counts[$index] = $float; self.counts $inplace $number;
        self.counts[$index] += 2 ** 62; self.weights[$int] = $float; self.weights += self.short;
        self.weights[:] = $vector; self.weights[$small:] = $float; self.weights[$mask] = $float;
        self.weights[1:] = self.weights[:-1]; self.weights[1:] += self.weights[:-1];
        self.weights $inplace self.weights[::-1]; self.weights /= self.weights.sum();
        self.weights[self.counts] += 1; self.matrix += $matrix; self.matrix[$index] = $vector;
        self.matrix -= self.matrix[0]; self.gradient = self.weights\nself.gradient[0] += x;
        view = self.weights[1:]\nview *= $float; TABLE[$index] += $float; self.weights.sort();
        self.rng.shuffle(self.weights); a, b = $vector\nz = a - b;
        for a, b in zip(self.weights, $vector):\n    z += a * b;
        if $bool:\n    late = $float\nz += late; for j in range($small):\n    z += 1\nz += j;
        if self.previous is not None:\n    z += self.previous\nself.previous = $number;
        z += self.previous; assert $bool; if $bool:\n    raise ValueError("rejected");
        try:\n    z = math.$partial($float)\nexcept ValueError:\n    z = -1.0;
        try:\n    z = math.exp(1000 * x) / $int\nexcept Exception:\n    z = -1.0;
        values = [x, $number]\nvalues.append($float)\nz = values[$small];
        self.record_round(t, value=$float)""",
    ),
}
_ALTERNATIVES = {
    "number": "$float; $float; $int; $int; $bool",
    "index": "0; 1; 2; -1; t % 3; int(x * 3)",
    "small": "0; 1; 2; 3; -1; (t % 4); (t - 2)",
    "total": "tanh; sin; cos; fabs",
    "partial": "sqrt; log; log1p; log2; exp; expm1; acos; atanh; cosh",
    "reduction": "sum; sum; mean; max; min; prod; std",
    "inplace": "+=; -=; *=",
    "jump": "break; continue",
}

_PROGRAM_TEMPLATE = Template("""\
import math

import numpy as np

import simlab

RATE = 0.25
TABLE = np.array([0.2, 0.3, 0.5])


class Config:
    SCALE = 1.5


def shrink(value, amount=1):
    return value / (1 + amount * amount)


def count_down(n):
    return 0 if n <= 0 else 1 + count_down(n - 1)


$decorator
class GeneratedLearner(simlab.Learner):
    rate: float = 0.3

    def start(self):
        self.level, self.count, self.flag, self.previous, self.label = 0.5, 1, False, None, 0.25
        self.weights, self.gradient = np.array([0.5, -0.25, 0.5]), np.array([1.0, 0.0, -2.0])
        self.short, self.counts = np.array([0.75, 2.0]), np.array([2, 0, 0])
        self.matrix = np.array([[2.0, 0.5, 0.0], [0.25, 1.0, -1.0], [0.0, 0.5, 3.0]])
        self.prior, self.outputs = TABLE.copy(), np.zeros(self.game.horizon)

    def predict(self, t, x):
        y, z = self.label, 0.75
        value = $prediction
        self.outputs[t] = value
        return value if -1e6 < value < 1e6 else 0.0

    def update(self, t, x, y):
        z = $initial_value
$statements
        self.label = y + 0.125 * z
$helper""")
_HELPER_TEMPLATE = Template("""
    def compute_step(self, t, x, y, z=0.5):
        return $value
""")


def generate_program(seed: int, index: int) -> str:
    """Return the source of a module that defines the compiled learner `GeneratedLearner`.

    Parameters
    ----------
    seed, index
        Together they determine the program, whatever other programs are generated.
    """
    rng = random.Random(f"{seed}/{index}")
    has_helper = rng.random() < 0.25
    statements = [_expand_symbol("statement", 2, rng) for _ in range(rng.randint(1, 2))]
    return _PROGRAM_TEMPLATE.substitute(
        decorator=DECORATOR,
        prediction=_expand_symbol("number", 2, rng),
        initial_value="self.compute_step(t, x, y)" if has_helper else "0.75",
        statements=indent("\n".join(statements), " " * 8),
        helper=_HELPER_TEMPLATE.substitute(value=_expand_symbol("number", 2, rng))
        if has_helper
        else "",
    )


def _expand_symbol(symbol: str, depth: int, rng: random.Random) -> str:
    if symbol == "block":
        return indent(_expand_symbol("statement", max(depth, 1), rng), " " * 4)
    if symbol in _ALTERNATIVES:
        alternatives = _ALTERNATIVES[symbol]
    else:
        productions = _GRAMMAR[symbol]
        if depth >= 0 and rng.random() < _EDGE_CASE_PROBABILITY * (1 + (symbol == "statement")):
            alternatives = productions.edge_cases
        elif depth <= 0 or (
            depth == 1 and symbol != "statement" and rng.random() < _LEAF_PROBABILITY
        ):
            alternatives = productions.leaves
        else:
            alternatives = productions.common
        depth -= 1
    production = rng.choice(alternatives.split(";")).strip()
    return re.sub(r"\$(\w+)", lambda match: _expand_symbol(match[1], depth, rng), production)

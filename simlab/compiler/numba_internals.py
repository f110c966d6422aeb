"""Every private name of Numba and llvmlite that simlab uses. Review these to upgrade Numba.

Ruff rejects these imports in any other module. `numba.types` and `numba.extending` are public.
"""

from llvmlite import ir as llvm
from numba.core import (
    analysis,
    byteflow,
    caching,
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    event,
    interpreter,
    ir,
    ir_utils,
    lowering,
    serialize,
    typed_passes,
    untyped_passes,
)
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.typeconv import Conversion
from numba.core.typing import Signature, templates
from numba.core.utils import OPERATORS_TO_BUILTINS
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

__all__ = [
    "OPERATORS_TO_BUILTINS",
    "CFunc",
    "CPUDispatcher",
    "Conversion",
    "Dispatcher",
    "NumbaError",
    "Signature",
    "UFuncDispatcher",
    "UnsupportedBytecodeError",
    "analysis",
    "as_dtype",
    "byteflow",
    "caching",
    "cgutils",
    "codegen",
    "compiler",
    "compiler_machinery",
    "cpu_target",
    "event",
    "interpreter",
    "ir",
    "ir_utils",
    "llvm",
    "lowering",
    "rtsys",
    "serialize",
    "templates",
    "typed_passes",
    "untyped_passes",
]

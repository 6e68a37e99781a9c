"""An error from inside a library that was given Values becomes a refusal, with the way out."""

import re
import traceback
from types import FrameType

from autograd_mini.engine import calls
from autograd_mini.engine.border import NO_BARE_ARRAYS
from autograd_mini.engine.calls import ConversionError, RefusedError

_LIBRARIES = ("numpy", "pandas", "scipy")
_ABOUT_TYPES = (TypeError, AttributeError, NotImplementedError)
_SCIPYS_WORDS = "object arrays are not|not a proper array of floats|cannot be converted to an array"
_IN_OUR_SCIPY = {
    "integrate": "solve_ivp quad",
    "optimize": "root brentq",
    "linalg": "expm solve solve_triangular cho_factor cho_solve",
    "special": "logsumexp softmax",
    "stats": """norm.cdf norm.logcdf poisson.logpmf poisson.pmf binom.logpmf binom.pmf
        bernoulli.logpmf bernoulli.pmf norm.logpdf norm.pdf t.logpdf t.pdf lognorm.logpdf
        lognorm.pdf expon.logpdf expon.pdf gamma.logpdf gamma.pdf beta.logpdf beta.pdf
        multivariate_normal.logpdf multivariate_normal.pdf""",
}
OURS = {name: f"{home}.{name}" for home, names in _IN_OUR_SCIPY.items() for name in names.split()}
OURS |= {"odeint": OURS["solve_ivp"], "fsolve": OURS["root"]}
OURS |= dict.fromkeys(["bisect", "brenth", "ridder", "root_scalar"], OURS["brentq"])


def advise(error: Exception, call: calls.Call) -> None:
    if isinstance(error, ValueError) and "read-only" in str(error) and call.has_bare_arrays:
        raise RefusedError(
            "np.asarray of an array of Values is read-only, since a write to it would not reach "
            "the array; leave np.asarray out, or copy with np.array"
        ) from error
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    packages = [module.partition(".")[0] for module in modules]
    users = [i for i, name in enumerate(packages) if name not in (*_LIBRARIES, "autograd_mini")]
    start = users[-1] + 1 if users else 0
    if modules[start:] and modules[start].startswith("autograd_mini.scipy"):
        return
    library = next((i for i in range(start, len(frames)) if packages[i] in _LIBRARIES), None)
    # NumPy wraps the refusal of an element in an error of its own.
    cause = error.__cause__ if isinstance(error.__cause__, ConversionError) else error
    if library is None and cause is not error and "scipy" in packages:
        library = packages.index("scipy")  # Its C code called the user's function once more.
    is_theirs = packages[-1] != "autograd_mini" and (
        isinstance(error, _ABOUT_TYPES) or re.search(_SCIPYS_WORDS, str(error))
    )
    if library is not None and (is_theirs or isinstance(cause, ConversionError)):
        name = _public_name(frames[library])
        way_out = (
            f"Use autograd_mini.scipy.{OURS[name]} in its place"
            if packages[library] == "scipy" and name in OURS
            else f"If it was given a list or a bare array of Values, {NO_BARE_ARRAYS}. Otherwise "
            "use the functions that docs/numpy.md lists, or give it a rule with ag.array_primitive"
        )
        problem = str(cause).partition(":")[0].removesuffix(".")
        raise RefusedError(
            f"{packages[library]}'s {name} cannot be differentiated here: {problem}. {way_out}"
        ) from error
    if cause is not error:
        raise cause from None
    if is_theirs and (
        hasattr(error, "ufunc") or re.search("ufunc|unorderable|logical_", str(error))
    ):
        raise RefusedError(
            f"{error}. If NumPy was given a list or a bare array of Values, {NO_BARE_ARRAYS}"
        ) from error


def _public_name(frame: FrameType) -> str:
    """As the user wrote it: norm.logpdf for rv_continuous.logpdf, and no decorator's wrapper."""
    code, held = frame.f_code, frame.f_locals
    if "self" in held and str(frame.f_globals.get("__name__")).startswith("scipy.stats"):
        family = type(getattr(held["self"], "dist", held["self"])).__name__
        return f"{re.sub('_gen$|_frozen$', '', family)}.{code.co_name}"
    wrapped = (getattr(held.get(name), "__qualname__", "") for name in code.co_freevars)
    return (
        next(filter(None, wrapped), code.co_qualname)
        if code.co_name == "wrapper"
        else code.co_qualname
    )

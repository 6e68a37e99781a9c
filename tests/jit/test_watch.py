"""Each case is a small program that defines `f`, run as a module of its own."""

import io
import random
import sys
import textwrap
import threading
from types import ModuleType
from unittest import mock

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.jit import pool
from autograd_mini.jit.watch import Watch, contents, functions, objects, probes, walk

PRELUDE = (
    "import abc, array, collections, contextlib, contextvars, copy, dataclasses, datetime, enum, "
    "fractions, functools, io, itertools, logging, math, operator, os, pathlib, queue, random, "
    "secrets, sys, threading, time, types, typing, uuid, warnings, weakref, concurrent.futures, "
    "numpy as np, pandas as pd, scipy.stats, scipy.special, scipy.interpolate, scipy.sparse, "
    "autograd_mini as ag; from autograd_mini import Value, nn; Box = type('Box', (), {})\n"
)


def program(source):
    scope = {"__name__": "program"}
    exec(PRELUDE, scope)
    exec(compile(textwrap.dedent(source), "program.py", "exec"), scope)
    return scope


def cases(text):
    """Cases are set apart by empty lines, and named by their first line."""
    blocks = [block.partition("\n") for block in textwrap.dedent(text).strip().split("\n\n")]
    return [pytest.param(source, id=name.removeprefix("# ")) for name, _, source in blocks]


# After "quiet:" stands what f cannot notice, and after each "change:" something that it can.
STATE = cases("""
    # global
    k, other = 0.0, 1
    f = lambda: k
    quiet: other = 2; k = float("0"); new = 1
    change: k = -0.0
    change: k = 0
    change: del k

    # whole number and text
    k, s, nan, pair = 1, "ab", math.nan, (1.5, "a")
    f = lambda: (k, s, nan, pair)
    quiet: s = "".join("ab"); nan = float("nan"); pair = (float("1.5"), "a")
    change: k = 1.0
    change: k = True
    change: pair = (1.5, "b")

    # shadowed builtin
    f = lambda: abs(-1)
    change: abs = float

    # closure
    def make(k, unused):
        def put(new):
            nonlocal k
            k = new
        return (lambda: [k for _ in "a"]), put
    f, put = make(1.5, [])
    quiet: put(float("1.5"))
    change: put(2.0)

    # defaults and code
    def f(a=[1], *, b=2): return a, b
    change: f.__defaults__[0].append(1)
    change: f.__defaults__ = ([1],)
    change: f.__kwdefaults__["b"] = 3
    change: f.__code__ = (lambda a, *, b: 0).__code__

    # helper and its attribute
    k = 1
    def g(): return k * getattr(g, "scale", 1)
    f = lambda: (lambda: g())()
    quiet: g.note = 1
    change: k = 2
    change: g.scale = 2
    change: g = lambda: 0

    # instance
    class A:
        c = 1
        def __init__(self): self.k, self.log = 1, [iter("")]
        def save(self): open(self.log)
        def get(self): return self.k + self.c + isinstance(self, A)
    class B(A):
        def __init__(self): super().__init__()
        def get(self): return super().get()
    a = B()
    f = a.get
    quiet: a.log.append(1); a.extra = 1; A.other = 1
    change: a.k = 2
    change: A.c = 2
    change: B.c = 2
    change: a.c = 2
    change: A.get = lambda self: 0
    change: a.__class__ = A
    change: a.__dict__ = {"k": 5}

    # slots
    class A: __slots__ = ("k", "late", "log", "__hidden")
    a = A(); a.k = 1
    f = lambda: a.k + hasattr(a, "late")
    quiet: a.log = 1
    change: a.k = 2
    change: a.late = 2
    change: del a.k

    # property, operator and call
    p = q = r = 1
    class A:
        size = property(lambda self: p)
        def __mul__(self, x): return q
        def __call__(self): return self.size + self * 2 + self.make()
        make = staticmethod(lambda: r)
    f = A()
    change: p = 2
    change: q = 2
    change: r = 2
    change: A.__rmul__ = min

    # an operator that is a descriptor
    k = 1
    class A: __neg__ = functools.partialmethod(lambda self, x: k, 1)
    a = A()
    f = lambda: -a
    change: k = 2

    # delegation
    class A:
        def __getattr__(self, name): return getattr(self.inner, name)
    a = A(); a.inner = Box(); a.inner.k = 1
    f = lambda: a.k
    change: a.inner.k = 2
    change: a.k = 2

    # computed name
    a = Box(); a.w1 = 1
    f = lambda: getattr(a, "w" + "12"[0:len([1])]) + getattr(a, f"w{2}", 0)
    change: a.w1 = 2
    change: a.w2 = 2

    # vars
    a = Box(); a.w = 1
    f = lambda: sum(vars(a).values())
    change: a.w = 2
    change: a.v = 2

    # attrgetter
    a = Box(); a.w = 1
    f = functools.partial(operator.attrgetter("w"), a)
    change: a.w = 2

    # globals()
    space = {}
    exec("k = 1; f = lambda: globals()['k']", space); del space["__builtins__"]
    f = space["f"]
    change: space["k"] = 2

    # dataclass
    @dataclasses.dataclass
    class A:
        k: float
        log: list
    a = A(1.0, [])
    f = lambda: a.k if a.k == 1 else 0
    quiet: a.log.append(1)
    change: a.k = 2.0

    # dataclass compared
    A = dataclasses.make_dataclass("A", ["k"])
    a, b = A(1), A(1)
    f = lambda: a == b
    change: a.k = 2

    # constructor
    k = 1
    class A:
        def __init__(self): self.v = k
    f = lambda: A().v
    change: k = 2

    # constructor behind a class method
    k = 1
    class A:
        def __init__(self): self.v = k
        fresh = classmethod(lambda cls: cls())
    a = A()
    f = lambda: a.fresh().v
    change: k = 2

    # a subclass of Value
    k = 1
    class Scaled(Value):
        def scaled(self): return self * k * self.factor
    v = Scaled(1); v.factor = 2
    f = lambda: v.scaled()
    quiet: v.data = 3
    change: k = 2
    change: v.factor = 3

    # a cache that is cleared
    k = 1
    cached = functools.cache(lambda: k); cached(); k = 2
    f = lambda: cached()
    change: cached.cache_clear()

    # named tuple, enum, fraction and namespace
    P = collections.namedtuple("P", "a b"); Q = enum.Enum("Q", "x y")
    p, q, n = P([1], fractions.Fraction(1, 2)), Q.x, types.SimpleNamespace(k=1, log=[])
    f = lambda: (p.a, p.b, q is Q.x, q.value, n.k)
    quiet: n.log.append(1)
    change: p.a[0] = 2
    change: q = Q.y
    change: n.k = 2

    # module
    m = types.ModuleType("settings"); m.k = m.other = 1
    f = lambda: m.k
    quiet: m.other = 2
    change: m.k = 2

    # module passed around
    m = types.ModuleType("settings"); m.k = m.other = 1
    f = lambda m=m: m.k
    quiet: m.other = 2
    change: m.k = 2

    # list
    v = Value(1.0)
    xs = [[v, 0.0, 1, math.nan], []]
    f = lambda: xs
    quiet: v.data = 2.0; v.grad = 1.0; xs[0][1] = float("0"); xs[0][3] = float("nan")
    change: xs[0][0] = Value(v.data)
    change: xs[0][1] = -0.0
    change: xs[0][2] = True
    change: xs[1].extend(range(100000))
    change: xs[0].clear()
    change: xs.reverse()

    # dict
    d, o = {"a": 1.5, "b": [1]}, collections.OrderedDict(a=1, b=1)
    e = collections.defaultdict(list)
    f = lambda: (d, o, e)
    quiet: d["a"] = float("1.5")
    change: d["a"] = 2
    change: d["b"][0] = 2
    change: d["c"] = d.pop("b")
    change: o.move_to_end("a")
    change: e[0]
    change: e.default_factory = int

    # set, deque and buffers
    s, q, b, a = {1}, collections.deque([1, 2]), bytearray(2), array.array("d", [1])
    view = {"a": [1]}.values()
    f = lambda: (s, q, b, a, view)
    change: s.clear(); s.add(1.0)
    change: q.rotate()
    change: b[0] = 1
    change: a[0] = 2
    change: a.append(2)
    change: next(iter(view)).pop()

    # array
    a, base = np.array([0.0, np.nan]), np.zeros((4, 4))
    strided, objects = base[::2].T, np.array([Value(1), [1]], dtype=object)
    masked, dates = np.ma.array([1.0], mask=[False]), np.array(["2020"], "M8[D]")
    f = lambda: (a, strided, objects, masked, dates)
    quiet: a[:] = a.copy(); base[1] = 1; objects[0].data = 2
    change: a[0] = -0.0
    change: a.resize((2, 1))
    change: base[2, 1] = 1
    change: objects[0] = Value(objects[0].data)
    change: objects[1].append(1)
    change: masked[0] = np.ma.masked
    change: dates[0] += 1

    # a dataclass in a text
    A = dataclasses.make_dataclass("A", ["k"])
    a = A(1)
    f = lambda: "%s" % a
    change: a.k = 2

    # SciPy's objects
    spline = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4.0])
    matrix, law = scipy.sparse.csr_array(np.eye(2)), scipy.stats.norm(0, 1)
    f = lambda: spline(0.5) + (matrix @ np.ones(2))[0] + law.pdf(0)
    change: spline.c[0] = 5
    change: matrix.data[0] = 5
    change: law.args = (1, 1)

    # wrappers
    a = b = c = d = e = 1
    cached = functools.lru_cache(lambda x: a)
    @contextlib.contextmanager
    def managed(): yield b
    bound, vector = functools.partial(lambda x: c, [1]), np.frompyfunc(lambda x: d, 1, 1)
    compiled = ag.compile(ag.grad(lambda x: e * x))
    def f():
        with managed(): return cached(1), bound(), vector(1), compiled(1.0)
    quiet: cached(2)
    change: a = 2
    change: b = 2
    change: c = 2
    change: bound.args[0].pop()
    change: d = 2
    change: e = 2

    # cached object
    config = functools.cache(lambda: {"k": 1}); bounded = functools.lru_cache(lambda: [1])
    config(), bounded()
    f = lambda: config()["k"] + bounded()[0]
    change: config()["k"] = 2
    change: bounded()[0] = 2
    change: config.cache_clear()

    # primitive
    k = s = 1.0
    op = ag.primitive("op", lambda x: k * x, lambda x, out: (s,))
    f = lambda: ag.exp(op(1.0))
    change: k = 2.0
    change: s = 2.0

    # network and optimiser
    k = 1.0
    model = nn.MLP(2, [2, 1], activation=lambda z: k * z, seed=0)
    optimizer = nn.SGD(model.parameters())
    f = lambda: (model([1.0, 2.0]).backward(), optimizer.zero_grad())
    quiet: model.parameters()[0].data = 5.0
    change: k = 2.0
    change: model.layers[0] = nn.Layer(2, 2)
    change: model.layers[0].neurons[1] = nn.Neuron(2)
    change: model.layers[0].neurons[1].w[0] = Value(1)
    change: model.layers[1].neurons[0].b = Value(0)
    change: model.layers[1].neurons[0].activation = "tanh"
    change: optimizer.parameters.pop()

    # the user's own module
    class Net(nn.Module):
        def __init__(self): self.w, self.spare, self.log, self.n = Value(1), [Value(2)], [1.0], 0
        def __call__(self, x): return self.w * x + sum(self.parameters())
    net = Net()
    f = lambda: net(1.0)
    quiet: net.log.append(2.0); net.n += 1
    change: net.spare[0] = Value(2)
    change: net.more = Value(2)
    change: net.n = Value(2)

    # a subclass of a network
    class Net(nn.MLP): pass
    net = Net(1, [1], seed=0)
    f = lambda: net([1.0])
    change: net.layers[0].neurons[0].activation = "tanh"

    # what traces read afresh
    class Memory: _read_by_traces = True
    m = Memory(); m.k = [1]
    f = lambda: m.k
    quiet: m.k.append(1); m.k = 2
    change: m = Memory()

    # context, thread, weak reference and environment
    v, local, box = contextvars.ContextVar("v", default=1), threading.local(), Box()
    local.k = box.k = 1; ref = weakref.ref(box)
    f = lambda: (v.get(), local.k, ref().k)
    change: v.set(2)
    change: local.k = 2
    change: box.k = 2

    # cycles and depth
    loop = []; loop.append(loop); deep = inmost = [1]
    for _ in range(5000): deep = [(deep,)]
    f = lambda: (loop, deep)
    change: inmost[0] = 2

    # a generator that is copied
    rng = np.random.default_rng(0)
    f = lambda: copy.deepcopy(rng).normal()
    change: rng.normal()

    # an object compared with a constant
    class Mode:
        def __eq__(self, text): return self.text == text[:]
    mode = Mode(); mode.text = "train"
    f = lambda: mode == "train"
    change: mode.text = "test"

    # a generator that is seeded inside
    def f(): random.seed(0); return random.random()
    f()
    change: random.random()

    # NumPy's generator, seeded inside
    def f(): np.random.seed(0); return np.random.rand()
    f()
    change: np.random.rand()
""")


@pytest.mark.parametrize("source", STATE)
def test_a_watch_notices_what_f_could_read_and_nothing_else(source):
    lines = source.splitlines()
    setup = "\n".join(line for line in lines if not line.startswith(("quiet: ", "change: ")))
    quiet = [line.removeprefix("quiet: ") for line in lines if line.startswith("quiet: ")]
    for change in [line.removeprefix("change: ") for line in lines if line.startswith("change: ")]:
        scope = program(setup)
        watch = Watch(scope["f"])
        assert watch.unrepeatable is None
        scope["f"]()
        assert watch.change() is None
        assert watch.holds()
        for line in quiet:
            exec(line, scope)
            assert watch.change() is None
            assert watch.holds()
        exec(change, scope)
        assert not watch.holds(), change
        assert not watch.holds(), change
        assert watch.change(), change


EVERYDAY = cases("""
    # printing and logging
    log = logging.getLogger("watched")
    def f():
        print(f"{1}", file=sys.stderr); log.info("a"); logging.debug("a")

    # libraries
    beam = Box(); beam.load = beam.time = beam.random = 1.0
    def f():
        with np.errstate(all="ignore"):
            x = np.linalg.norm(np.r_[beam.load, beam.time, beam.random]) * np.finfo(float).eps
        return math.sin(x) + scipy.special.gamma(2) + scipy.stats.norm.cdf(x) + np.float64(1)

    # annotations
    T = typing.TypeVar("T")
    def f():
        def first(xs: list[T], other: typing.Optional[np.ndarray] = None) -> T: return xs[0]
        return first([1])

    # imports inside
    def f():
        import math, numpy as np
        from scipy.special import erf
        return np.sum(math.pi * erf(1))

    # idle generators
    rng, own, training = np.random.default_rng(), random.Random(), False
    f = lambda: rng.normal() + own.random() + random.random() + np.random.rand() if training else 0

    # seeded generators
    SEED = 3; c = Box(); c.seed = 4
    f = lambda: (np.random.default_rng(0).normal(), random.Random(SEED).random(),
                 np.random.default_rng(seed=c.seed).normal())

    # lock and abstract class
    class A(abc.ABC, typing.Generic[typing.AnyStr]):
        def __call__(self):
            with self.lock: return list(itertools.product("ab", "c")), os.path.join("a", "b")
    f = A(); f.lock = threading.Lock(); f.stream = iter("")

    # cached numbers
    @functools.lru_cache(maxsize=None)
    def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
    @functools.lru_cache(maxsize=2)
    def pair(n): return n, 1.0
    f = lambda: fib(10) + pair(1)[0]
""")


@pytest.mark.parametrize("source", EVERYDAY)
def test_everyday_code_raises_no_alarm(source):
    f = program(source)["f"]
    watch = Watch(f)
    f()
    assert (watch.unrepeatable, watch.change(), watch.holds()) == (None, None, True)


@pytest.mark.parametrize(
    ("setup", "draw", "name"),
    [
        ("", "random.random()", "random"),
        ("from random import gauss", "gauss(0, 1)", "random"),
        ("", "np.random.rand()", "numpy.random"),
        ("", "scipy.stats.norm.rvs()", "numpy.random"),
        ("rng = random.Random(0)", "rng.random()", "rng"),
        ("rng = random.Random(0); rng.gauss(0, 1)", "rng.gauss(0, 1)", "rng"),
        ("rng = np.random.RandomState(0)", "rng.rand()", "rng"),
        ("rng = np.random.default_rng(0)", "rng.normal()", "rng"),
        ("import statistics", "statistics.NormalDist().samples(1)", "random"),
        ("", "ag.nn.MLP(1, [1])", "random"),
        ("class Own(ag.nn.Neuron): pass", "Own(1)", "random"),
        ("neuron = ag.nn.Neuron(1)", "type(neuron)(1)", "random"),
        ("law = scipy.stats.norm()", "law.rvs()", "numpy.random"),
        ("library = [np]", "library[0].random.rand()", "numpy.random"),
        ("draw = functools.partial(random.choices, 'ab')", "draw()", "random"),
        ("draw = np.random.default_rng(0).normal", "draw()", "draw"),
        ("law = scipy.stats.norm(); law.random_state = 1", "law.rvs()", "_random_state"),
    ],
)
def test_a_draw_is_a_change_but_draws_by_others_leave_the_watch_holding(setup, draw, name):
    f = program(f"{setup}\nf = lambda: {draw}")["f"]
    watch = Watch(f)
    assert (watch.unrepeatable, watch.change()) == (None, None)
    f()
    assert watch.change().startswith(f"the state of the generator `{name}`")
    assert watch.holds()


def test_the_global_generators_are_left_alone_by_what_cannot_draw():
    f = program("model = ag.nn.MLP(1, [2, 1])\nf = lambda: np.exp(model([math.pi]))")["f"]
    watch = Watch(f)
    watch.begin()
    before = random.random(), np.random.rand()
    assert watch.change() is None
    watch.restore()
    assert not set(before) & {random.random(), np.random.rand()}


@pytest.mark.parametrize(
    ("setup", "expression", "cause"),
    [
        ("rng = np.random.default_rng(0)", "rng.spawn(1)[0].normal()", "spawn"),
        ("bits = np.random.PCG64(0)", "np.random.set_bit_generator(bits)", "not known to be pure"),
        ("reduce = sum", "reduce is sum", "could compare"),
        ("logs = [print]", "print in logs", "could compare"),
        ("", "time.time()", "not known to be pure"),
        ("from time import perf_counter as tick", "tick()", "not known to be pure"),
        ("", "datetime.datetime.now()", "not known to be pure"),
        ("now = datetime.datetime.now", "now()", "not known to be pure"),
        ("", "pd.Timestamp.now()", "not known to be pure"),
        ("", "np.datetime64('now')", "not known to be pure"),
        ("clocks = [time]", "clocks[0].monotonic()", "not known to be pure"),
        ("", "os.urandom(1)", "not known to be pure"),
        ("", "secrets.randbelow(2)", "not known to be pure"),
        ("from uuid import uuid4", "uuid4()", "not known to be pure"),
        ("rng = random.SystemRandom()", "rng.random()", "randomness"),
        ("", "input()", "not known to be pure"),
        ("", "open('a')", "not known to be pure"),
        ("", "np.loadtxt('a')", "not known to be pure"),
        ("from pandas import read_csv", "read_csv('a')", "not known to be pure"),
        ("path = pathlib.Path('a')", "path.read_text()", "not known to be pure"),
        ("", "scipy.stats.Uniform(a=0.0, b=1.0).sample()", "not known to be pure"),
        ("", "np.seterr(all='raise')", "not known to be pure"),
        ("import decimal; third = decimal.Decimal(1)", "third / 3", "Decimal"),
        ("", "np.ones(2).tofile('a')", "ndarray.tofile"),
        ("frame = pd.DataFrame()", "frame.to_csv('a', mode='a')", "pandas"),
        ("", "sys.stdout.write('a')", "a file"),
        ("file = io.StringIO('1')", "file.read()", "a file"),
        ("rows = iter([1])", "next(rows)", "an iterator"),
        ("rows = (x for x in [1])", "next(rows)", "an iterator"),
        ("count = itertools.count().__next__", "count()", "an iterator"),
        ("jobs = queue.Queue()", "jobs.get()", "not known to be pure"),
        (
            "pool = concurrent.futures.ThreadPoolExecutor()",
            "pool.map(abs, [])",
            "not known to be pure",
        ),
        ("", "np.random.default_rng().normal()", "no seed"),
        ("", "np.random.default_rng(None).normal()", "no seed"),
        ("seed = None", "random.Random(seed).random()", "no seed"),
        ("", "(random.Random(0), random.Random())", "no seed"),
        ("", "eval('k')", "not known to be pure"),
        ("import hashlib; digest = hashlib.md5()", "digest.digest()", "cannot be seen"),
    ],
)
def test_what_cannot_be_repeated_is_named_with_its_line(setup, expression, cause):
    watch = Watch(program(f"{setup}\nf = lambda: {expression}")["f"])
    assert cause in watch.unrepeatable
    assert "program.py:2" in watch.unrepeatable
    assert not watch.holds()


def test_a_file_that_is_only_written_is_like_printing(tmp_path):
    with (tmp_path / "log").open("w") as log:
        assert Watch(lambda: print(1, file=log)).unrepeatable is None


def test_a_change_is_named_with_the_line_that_mentions_it():
    f = program("losses = []\ndef f():\n    losses.append(1)")["f"]
    watch = Watch(f)
    f()
    assert watch.change() == "the list `losses` (program.py:3)"


def test_a_generator_that_first_appears_in_a_cache_is_a_change():
    f = program("rng = functools.cache(lambda: random.Random(0))\nf = lambda: rng().random()")["f"]
    for culprit in ("cache", "generator"):
        watch = Watch(f)
        f()
        assert culprit in watch.change()


def test_a_module_imported_inside_is_watched(monkeypatch):
    def f():
        from watched_settings import k

        return k

    before, module = Watch(f), ModuleType("watched_settings")
    module.k = 1
    monkeypatch.setitem(sys.modules, module.__name__, module)
    after = Watch(f)
    assert (before.holds(), after.holds()) == (False, True)
    module.k = 2
    assert not after.holds()


def test_the_environment_is_watched(monkeypatch):
    watch = Watch(program("f = lambda: os.getenv('WATCHED')")["f"])
    assert (watch.unrepeatable, watch.holds()) == (None, True)
    monkeypatch.setenv("WATCHED", "1")
    assert not watch.holds()


def test_a_method_added_to_value_is_followed(monkeypatch):
    scope = program("k = 1; scaled = lambda self: self * k; f = lambda x: x.scaled()")
    monkeypatch.setattr(ag.Value, "scaled", scope["scaled"], raising=False)
    watch = Watch(scope["f"])
    scope["k"] = 2
    assert not watch.holds()


def test_an_object_that_cannot_be_inspected_is_no_error():
    view = memoryview(b"")
    view.release()
    file = io.TextIOWrapper(io.BytesIO())
    file.detach()
    assert "cannot be inspected" in Watch(lambda: (view, file)).unrepeatable


def test_fixed_arguments_are_followed():
    scope = program("k = 1; box = Box(); box.g = lambda: k; f = lambda box: box.g()")
    alone, given = Watch(scope["f"]), Watch(scope["f"], [scope["box"]])
    scope["k"] = 2
    assert (alone.holds(), given.holds()) == (True, False)


def test_each_thread_has_its_own_locals():
    scope = program("local = threading.local(); local.k = 1; f = lambda: local.k")
    watch, answers = Watch(scope["f"]), []
    thread = threading.Thread(target=lambda: answers.append(watch.holds()))
    thread.start()
    thread.join()
    assert (watch.holds(), answers) == (True, [False])


def test_an_unchanged_model_is_checked_without_the_slow_comparison(monkeypatch):
    model, data = ag.nn.MLP(3, [100, 1], seed=0), {"x": np.ones(3)}
    data |= {"objects": np.array([model]), "days": np.zeros(2, "M8[D]"), "turned": np.eye(2).T}
    watch = Watch(lambda: model(data["x"]))
    monkeypatch.setattr(probes, "same", lambda *_: pytest.fail("compared slowly"))
    assert watch.holds()
    monkeypatch.undo()
    model.layers[0].neurons[-1].b = ag.Value(0)
    assert not watch.holds()


@pytest.mark.parametrize(
    ("module", "limit", "held"),
    [
        (objects, "MAX_ITEMS", [0] * 101),
        (walk, "MAX_PLACES", [[] for _ in range(101)]),
        (objects, "MAX_BYTES", np.zeros(13)),
        (functions, "MAX_FUNCTIONS", [lambda: 0 for _ in range(101)]),
    ],
)
def test_too_much_state_is_refused(monkeypatch, module, limit, held):
    monkeypatch.setattr(module, limit, 100)
    assert "too much to watch: more than 100" in Watch(lambda: held).unrepeatable


def test_threads_share_the_check_of_a_large_array_and_miss_no_byte(monkeypatch):
    data = np.zeros(7_000_001, np.uint8)
    watch, shared = Watch(lambda: data), mock.Mock(wraps=contents._is_same_in_shares)
    monkeypatch.setattr(pool, "available", lambda: 3)
    monkeypatch.setattr(contents, "_is_same_in_shares", shared)
    for at in 0, 2_333_332, 2_333_333, 4_666_666, 4_666_667, -1:
        assert watch.holds()
        data[at] = 1
        assert not watch.holds()
        data[at] = 0
    assert shared.call_count == 12

"""The checker beside PyTorch's, JAX's and SciPy's, on the same rules, faults and points."""

import random
import time
from collections import Counter

import jax
import jax.test_util
import numpy as np
import scipy.optimize
import torch

import autograd_mini as ag
from autograd_mini import check
from benchmarks.measure import duration, print_table
from tests import faults

POINTS_PER_FAULT, RIGHT_POINTS = 20, 10_000


def torch_rejects(op, point):
    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.point = x.tolist()
            return x.new_tensor(op.value(*context.point))

        @staticmethod
        def backward(context, adjoint):
            return adjoint * adjoint.new_tensor(faults.slopes(op, op.partials, context.point))

    x = torch.tensor(point, dtype=torch.float64, requires_grad=True)
    return not torch.autograd.gradcheck(Rule.apply, x, raise_exception=False)


def jax_rejects(op, point):
    @jax.custom_vjp
    def rule(x):
        return np.float64(op.value(*x.tolist()))

    rule.defvjp(
        lambda x: (rule(x), np.array(faults.slopes(op, op.partials, x.tolist()))),
        lambda slopes, adjoint: (adjoint * slopes,),
    )
    try:
        jax.test_util.check_grads(rule, (np.array(point),), order=1, modes=["rev"])
    except AssertionError:
        return True
    return False


def as_plain_code(op, number=float):
    """The op as a function of one array and its gradient, in this precision."""

    def rounded(x):
        return [float(number(item)) for item in x]

    return (
        lambda x: number(op.value(*rounded(x))),
        lambda x: rounded(faults.slopes(op, op.partials, rounded(x))),
    )


def scipy_rejects(op, point):
    f, grad = as_plain_code(op)
    # It returns only a distance, so this judges it by PyTorch's tolerances.
    distance = scipy.optimize.check_grad(f, grad, np.array(point))
    return not distance <= 1e-5 + 1e-3 * np.linalg.norm(grad(point))


def on_graph(op, point):
    return check.check_grad(faults.as_function(op), point)


def on_plain_code(op, point, number=float):
    f, grad = as_plain_code(op, number)
    return check.check_grad(f, [point], grad=grad)


OURS = {
    "on `Value`s": on_graph,
    "with `grad=`": on_plain_code,
    "with `grad=`, in float32": lambda op, point: on_plain_code(op, point, np.float32),
}
PEERS = {"PyTorch": torch_rejects, "JAX": jax_rejects, "SciPy": scipy_rejects}


def convicts(name, op, point):
    if name in PEERS:
        return PEERS[name](op, point)
    report = OURS[name](op, point)
    return report.op == op.name if OURS[name] is on_graph else report.verdict == "wrong"


def planted_faults():
    generator, names = random.Random(0), [*OURS, *PEERS]
    caught, planted = Counter(), 0
    for op in faults.RULES:
        points = faults.ordinary_points(op, generator, POINTS_PER_FAULT)
        for fault in faults.FAULTS:
            if faults.changes_anything(op, fault, points):
                planted += 1
                with faults.planted(op, fault):
                    caught.update(n for n in names if any(convicts(n, op, x) for x in points))

    verdicts, alarms, finite = {name: Counter() for name in OURS}, Counter(), 0
    for i in range(RIGHT_POINTS):
        op = faults.RULES[i % len(faults.RULES)]
        point = faults.wide_point(op, generator)
        found = {name: checker(op, point).verdict for name, checker in OURS.items()}
        if found["on `Value`s"] != "undefined":  # An overflow is no fair test of the peers.
            finite += 1
            for name, verdict in found.items():
                verdicts[name][verdict] += 1
                alarms[name] += verdict == "wrong"
            alarms.update(name for name, rejects in PEERS.items() if rejects(op, point))
    print_table(
        ["", f"faults caught, of {planted}", f"right rules rejected, at {finite:,} points"],
        [[name, caught[name], f"{alarms[name]:,}"] for name in names],
    )
    for name, counts in verdicts.items():
        print(f"Our verdicts on right rules, {name}: {dict(counts.most_common())}")
    print()


def at_size():
    generator = np.random.default_rng(0)
    x, xs, ys = (generator.uniform(-2, 2, shape) for shape in (1000, (4, 100), 4))
    rosen, rosen_der = scipy.optimize.rosen, scipy.optimize.rosen_der

    def rosenbrock(x):
        return ag.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def model_check(activation):
        return check.check_model(ag.nn.MLP(100, [99, 1], activation, seed=0), xs, ys).verdict

    runs = {
        "Rosenbrock, 1,000 inputs, on `Value`s": lambda: check.check_grad(rosenbrock, [x]).verdict,
        "the same with `grad=`": lambda: check.check_grad(rosen, [x], grad=rosen_der).verdict,
        "`check_model`, 10,099 weights, 4 rows, relu": lambda: model_check("relu"),
        "the same with tanh": lambda: model_check("tanh"),
    }
    rows = []
    for name, run in runs.items():
        start, result = time.process_time(), run()
        rows.append([name, result, duration(time.process_time() - start)])
    print_table(["", "result", "time"], rows)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        planted_faults()
        at_size()

"""The gradient checker beside PyTorch's and JAX's, on the same rules, faults and points."""

import random
from collections import Counter

import jax
import jax.test_util
import numpy as np
import torch

from autograd_mini import check
from benchmarks.measure import print_table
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


def main():
    generator, peers = random.Random(0), {"PyTorch": torch_rejects, "JAX": jax_rejects}
    caught, planted = Counter(), 0
    for op in faults.RULES:
        points = faults.ordinary_points(op, generator, POINTS_PER_FAULT)
        for fault in faults.FAULTS:
            if faults.changes_anything(op, fault, points):
                planted += 1
                with faults.planted(op, fault):
                    reports = (check.check_grad(faults.as_function(op), point) for point in points)
                    caught["ours"] += any(report.op == op.name for report in reports)
                    for name, rejects in peers.items():
                        caught[name] += any(rejects(op, point) for point in points)

    verdicts, alarms, finite = Counter(), Counter(), 0
    for i in range(RIGHT_POINTS):
        op = faults.RULES[i % len(faults.RULES)]
        point = faults.wide_point(op, generator)
        verdict = check.check_grad(faults.as_function(op), point).verdict
        verdicts[verdict] += 1
        if verdict != "undefined":  # An overflow is no fair test of the peers.
            finite += 1
            alarms["ours"] += verdict == "wrong"
            alarms.update(name for name, rejects in peers.items() if rejects(op, point))
    names = "ours", *peers
    print_table(
        ["", "autograd-mini", *peers],
        [
            [f"faults caught, of {planted}", *(caught[name] for name in names)],
            [f"right rules rejected, at {finite:,} points", *(alarms[name] for name in names)],
        ],
    )
    print(f"Our verdicts on right rules: {dict(verdicts.most_common())}\n")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()

"""An operation of our own has a bug, and Hypothesis finds it."""

import autograd_mini as ag
from autograd_mini import check


def softsign_value(x):
    return x / (1 + abs(x))


# The rule forgets the absolute value, so it is right only for x ≥ 0.
softsign = ag.primitive("softsign", softsign_value, lambda x, out: ((1 - out) ** 2,))
print("At x = 2 the verdict is", check.check_grad(softsign, [2]).verdict)
try:
    check.assert_grad(softsign, (-5, 5))
except AssertionError as failure:
    print("But", failure)

softsign = ag.primitive("softsign", softsign_value, lambda x, out: ((1 - abs(out)) ** 2,))
check.assert_grad(softsign, (-5, 5))
print("The mended rule passes.")

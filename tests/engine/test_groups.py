from concurrent.futures import ThreadPoolExecutor

import autograd_mini as ag
from autograd_mini.engine.graph import group_of


def test_groups_nest_and_belong_to_one_thread():
    x = ag.Value(1)
    with ag.group("outer"), ThreadPoolExecutor(1) as pool:
        with ag.group("inner"):
            y = x * x
        z, elsewhere = y.exp(), pool.submit(x.sin).result()
    assert (group_of(y).name, group_of(y).parent, group_of(z).name) == (
        "inner",
        group_of(z),
        "outer",
    )
    assert group_of(x) is group_of(elsewhere) is group_of(x + z) is None

"""The shapes of graph that show each kind of mistake."""

from collections.abc import Iterator

from hypothesis import strategies as st

from autograd_mini.check.engines.forms import samples
from autograd_mini.check.engines.programs import Form, Node, Program
from autograd_mini.engine import Value

_MOST_STEPS = 8


def above(form: Form, inner: Form) -> Iterator[Program]:
    """The form with a step, in place of a leaf, as each of its operands in turn."""
    neutral = 0 if inner.op in ("add", "sub") else 1
    for step in samples(form)[:2]:
        for leaf in step.children:
            operands = [inner.of(x, neutral) if x is leaf else x for x in step.operands]
            yield Program(form.of(*operands))


def below(step: Node, outer: Form) -> Program:
    """A step that receives a gradient other than 1."""
    return Program(outer.of(step, step if outer.op == "add" else 5))


def twice(step: Node, join: Form) -> Program:
    """Two steps that read the same leaves."""
    return Program(join.of(step, Node(step.form, step.operands)))


def shapes(plus: Form, times: Form) -> dict[str, list[Program]]:
    """Every slope is positive, so a path counted twice raises it and one missed lowers it."""
    h = times.of(2, 3)
    near, far = times.of(h, 4), times.of(times.of(h, 5), 2)
    both = [(near, far), (far, near)]
    return {
        "a node used twice": [Program(plus.of(h, h)), Program(times.of(h, h))],
        "diamonds": [Program(plus.of(near, times.of(h, 5)))],
        "the order of the sweep": [
            Program(plus.of(*pair)) for pair in [(h, near), (near, h), (h, far), (far, h), *both]
        ],
        "leaves used again": [Program(near, rehearsed=True)],
    }


@st.composite
def expressions(draw: st.DrawFn, forms: list[Form], numbers: st.SearchStrategy[float]) -> Program:
    """Each step reads the one before, and may share any earlier node. Unfair steps are left out."""
    nodes = [Node(number=x) for x in draw(st.lists(numbers, min_size=1, max_size=3))]
    joins = [form for form in forms if form.kinds == (Value, Value)]
    root = joins[0].of(nodes[0], nodes[-1])
    for form in draw(
        st.lists(st.sampled_from(joins) | st.sampled_from(forms), min_size=1, max_size=_MOST_STEPS)
    ):
        operands: list[Node | float] = [
            draw(st.sampled_from(nodes)) if kind is Value else draw(numbers) for kind in form.kinds
        ]
        slots = [i for i, kind in enumerate(form.kinds) if kind is Value]
        operands[draw(st.sampled_from(slots))] = nodes[-1]
        if Program(step := form.of(*operands)).is_fair:
            nodes.append(root := step)
    return Program(root)


def steps_alone(program: Program) -> Iterator[Program]:
    """Each step by itself, at the numbers that it had in the program."""
    for node in program.nodes:
        if node.form:
            numbers = [
                program.reference[x].data if isinstance(x, Node) else x for x in node.operands
            ]
            yield Program(node.form.of(*numbers))

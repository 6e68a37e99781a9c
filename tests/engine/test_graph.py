import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.engine import graph


def test_a_node_tells_the_numbers_that_it_was_made_from():
    x = Value(2)
    y = x * 3
    with graph.moved(x, 5.0):
        assert (x.data, graph.recorded(y), graph.operation(y).name) == (5, (2, 3, 6), "mul")
    assert x.data == 2
    assert graph.serial(x) < graph.serial(y)


def test_a_neurons_sum_splits_into_weights_inputs_and_bias():
    neuron = ag.nn.Neuron(2, False, seed=0)
    weights, inputs, bias = graph.dot_parts(neuron([3, 4]))
    assert list(map(id, (*weights, bias))) == list(map(id, neuron.parameters()))
    assert [x.data for x in inputs] == [3, 4]
    assert graph.dot_parts(ag.dot([Value(1)], [2]))[2] is None

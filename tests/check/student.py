"""A small right engine, as a student might write it. The tests plant mistakes in this text."""

import math


class Value:
    def __init__(self, data, children=()):
        self.data = data
        self.grad = 0.0
        self.children = children
        self.push = lambda: None

    def __add__(self, term):
        term = term if isinstance(term, Value) else Value(term)
        total = Value(self.data + term.data, (self, term))

        def push():
            self.grad += total.grad
            term.grad += total.grad

        total.push = push
        return total

    def __mul__(self, factor):
        factor = factor if isinstance(factor, Value) else Value(factor)
        product = Value(self.data * factor.data, (self, factor))

        def push():
            self.grad += factor.data * product.grad
            factor.grad += self.data * product.grad

        product.push = push
        return product

    def __pow__(self, n):
        if isinstance(n, Value):
            raise TypeError("the exponent must be a number")
        power = Value(self.data**n, (self,))

        def push():
            self.grad += n * self.data ** (n - 1) * power.grad

        power.push = push
        return power

    def exp(self):
        e = Value(math.exp(self.data), (self,))

        def push():
            self.grad += e.data * e.grad

        e.push = push
        return e

    def log(self):
        ln = Value(math.log(self.data), (self,))

        def push():
            self.grad += ln.grad / self.data

        ln.push = push
        return ln

    def tanh(self):
        t = Value((math.exp(2 * self.data) - 1) / (math.exp(2 * self.data) + 1), (self,))

        def push():
            self.grad += (1 - t.data**2) * t.grad

        t.push = push
        return t

    def relu(self):
        r = Value(max(self.data, 0.0), (self,))

        def push():
            self.grad += r.grad if self.data > 0 else 0.0

        r.push = push
        return r

    def sigmoid(self):
        return 1 / (1 + (-self).exp())

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1

    def __rsub__(self, other):
        return -self + other

    def __rtruediv__(self, other):
        return self**-1 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for child in node.children:
                    visit(child)
                order.append(node)

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            node.push()

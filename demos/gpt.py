"""A character-level transformer, made of lists of Values, that learns to invent words.

Run it with a file of words, one a line, or with none for words that it makes up by a few rules.
"""

import random
import sys
from pathlib import Path

import autograd_mini as ag

WIDTH, HEADS, HIDDEN, CONTEXT = 16, 4, 64, 16
LETTERS = ".abcdefghijklmnopqrstuvwxyz"  # The dot stands before and after each word.


def new_weights(rng):
    shapes = {"token": (len(LETTERS), WIDTH), "position": (CONTEXT, WIDTH)}
    shapes |= dict.fromkeys(("query", "key", "value", "mix"), (WIDTH, WIDTH))
    shapes |= {"up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN), "out": (len(LETTERS), WIDTH)}
    return {
        name: [
            [ag.Value(rng.gauss(0, 0.08), f"{name}[{i},{j}]") for j in range(columns)]
            for i in range(rows)
        ]
        for name, (rows, columns) in shapes.items()
    }


def dot(a, b):
    return sum(u * v for u, v in zip(a, b, strict=True))


def times(matrix, x):
    return [dot(row, x) for row in matrix]


def plus(a, b):
    return [u + v for u, v in zip(a, b, strict=True)]


def normed(x):
    scale = (dot(x, x) / len(x) + 1e-5) ** -0.5
    return [v * scale for v in x]


def attend(query, keys, values):
    """Each head takes a mean of the values so far, weighted by how their keys fit its query."""
    size, means = WIDTH // HEADS, []
    for start in range(0, WIDTH, size):
        head = slice(start, start + size)
        fits = [dot(query[head], key[head]) / size**0.5 for key in keys]
        total = ag.logsumexp(fits)
        shares = [(fit - total).exp() for fit in fits]
        means += [dot(shares, column) for column in zip(*[v[head] for v in values], strict=True)]
    return means


def next_logits(weights, token, keys, values):
    """The scores of the letters that may follow. `keys` and `values` remember the earlier ones."""
    x = plus(ag.take(weights["token"], token), weights["position"][len(keys)])
    with ag.group("attention"):
        seen = normed(x)
        keys.append(times(weights["key"], seen))
        values.append(times(weights["value"], seen))
        x = plus(x, times(weights["mix"], attend(times(weights["query"], seen), keys, values)))
    with ag.group("feed-forward"):
        x = plus(x, times(weights["down"], [h.relu() for h in times(weights["up"], normed(x))]))
    return times(weights["out"], x)


def loss_of(weights, tokens):
    """The mean of −log(the probability given to the letter that came next)."""
    keys, values, losses = [], [], []
    for token, following in zip(tokens, tokens[1:], strict=False):  # noqa: RUF007
        with ag.group("letter"):
            logits = next_logits(weights, token, keys, values)
            losses.append(ag.logsumexp(logits) - ag.take(logits, following))
    return sum(losses) / len(losses)


@ag.compile
def step(weights, optimizer, tokens):
    optimizer.zero_grad()
    loss = loss_of(weights, tokens)
    loss.backward()
    optimizer.step()
    return loss.data


def invent(weights, rng, temperature=0.7):
    word, keys, values = ".", [], []
    while len(word) <= CONTEXT and (len(word) == 1 or word[-1] != "."):
        logits = next_logits(weights, LETTERS.index(word[-1]), keys, values)
        word += rng.choices(LETTERS, ag.softmax([z.data / temperature for z in logits]))[0]
    return word.strip(".")


def made_up_word(rng):
    """Syllables that all have front vowels or all have back ones, and an ending to match."""
    vowels, ending = rng.choice([("ei", "len"), ("aou", "lor")])
    syllables = [rng.choice("bdgkmnprstvz") + rng.choice(vowels) for _ in range(rng.randint(1, 3))]
    return "".join(syllables) + rng.choice(["", ending])


def read_words(path):
    lines = Path(path).read_text("utf-8-sig").lower().split()
    words = [word for word in lines if set(word) <= set(LETTERS[1:]) and 1 < len(word) < CONTEXT]
    print(f"Using {len(words)} of {len(lines)} words: those of 2 to 15 letters from a to z.")
    return words or sys.exit(f"{path} holds no such word")


def main(steps=20_000):
    rng = random.Random(0)
    words = read_words(sys.argv[1]) if sys.argv[1:] else [made_up_word(rng) for _ in range(5000)]
    weights, losses = new_weights(rng), []
    optimizer = ag.nn.Adam([w for matrix in weights.values() for row in matrix for w in row])
    for done in range(steps):
        optimizer.lr = 0.005 * (1 - done / steps)
        losses.append(step(weights, optimizer, [*map(LETTERS.index, f".{rng.choice(words)}.")]))
        if len(losses) == steps // 5:
            print(f"step {done + 1}: loss {sum(losses) / len(losses):.2f}")
            losses.clear()
    print(f"{step.stats.native} of {steps} steps ran natively.")
    print(*[invent(weights, rng) for _ in range(12)])


if __name__ == "__main__":
    main()

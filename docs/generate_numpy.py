"""Write the list at the end of numpy.md from the dispatch table."""

import textwrap
from collections import defaultdict
from pathlib import Path

from autograd_mini.arrays import frames
from autograd_mini.arrays.dispatch import TABLE

PAGE = Path(__file__).parent / "numpy.md"
MARK = "<!-- docs/generate_numpy.py writes all below this line. -->\n"
SHOWN_AS = {"psi": "digamma", "absolute": "abs", "remainder": "mod"}


def page():
    topics = defaultdict(list)
    for full_name, entry in TABLE.items():
        module, _, name = full_name.rpartition(".")
        shown = {"numpy.linalg": " (`np.linalg`)", "scipy.special": " (`scipy.special`)"}
        topics[entry.topic + shown.get(module, "")].append(SHOWN_AS.get(name, name))
    topics["Reductions of a pandas column"] = [*frames.REDUCTIONS, *frames.RUNNING, "quantile"]
    lists = [
        textwrap.fill(f"**{topic}:** " + ", ".join(f"`{name}`" for name in sorted(names)), 100)
        for topic, names in sorted(topics.items())
    ]
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "\n" + "\n\n".join(lists) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

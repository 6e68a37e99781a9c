"""`explain`: the step-through, as one HTML file."""

import re
from dataclasses import dataclass

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.nn.arguments import positive
from autograd_mini.viz import document, heat, labels, picture, rendering, walkthrough
from autograd_mini.viz.diagram import Card, Diagram
from autograd_mini.viz.folding import folded
from autograd_mini.viz.formulas import ATOM, name, summary
from autograd_mini.viz.recording import record
from autograd_mini.viz.scenes import Scene, scenes_of
from autograd_mini.viz.trail import Trail
from autograd_mini.viz.walkthrough import Step

_COMFORTABLE_CARDS = 150  # More than a still picture, because the page zooms.
_NEEDLESS = re.compile(
    r'<title>.*?</title>|<!--.*?-->|(?: text-anchor="start"| font-family="[^"]*")'
)
_TITLE = "Backpropagation, step by step"


@dataclass(frozen=True, repr=False)
class Page:
    html: str

    def __repr__(self) -> str:
        return f"<step-through page, {len(self.html):,} characters in .html>"

    def _repr_html_(self) -> str:
        return document.framed(self.html, _TITLE)

    def saved(self, path: files.AnyPath | None) -> "Page":
        if path is not None:
            document.require_html(path, "; for a picture, use viz.draw")
            files.replace(path, self.html.encode())
        return self


def explain(
    root: Value,
    path: files.AnyPath | None = None,
    *,
    level: str = "auto",
    start: Value | None = None,
    lr: float | None = None,
    note: str | None = None,
) -> Page:
    """A page that plays the forward and backward pass. The other options are as in `draw`.

    With `lr`, it ends with each parameter's step of gradient descent. No Value changes.
    """
    if path is not None and isinstance(root, Value):
        document.require_html(path, "; for a picture, use viz.draw")
    lr = None if lr is None else positive("lr", lr)
    return of_diagram(record(root, start, note), level, lr).saved(path)


def of_diagram(full: Diagram, level: str, lr: float | None = None, report: str = "") -> Page:
    scenes = scenes_of(folded(full, level, _COMFORTABLE_CARDS))
    whole, trail = scenes[0].diagram, None
    if whole is not full:
        clickable = [leaf for s in scenes for c in s.diagram.cards for leaf in _leaves(c) if leaf]
        singles = [card.results[0] for card in whole.cards if len(card.results) == 1]
        singles += [c for s in scenes for c in map(_single, s.diagram.cards) if c and c.is_share]
        trail = Trail(full, whole.rows, clickable + singles)
    data = {
        "root": name(full.root_name).within(ATOM),
        "grad": labels.meaning_of_grad(whole),
        "lr": lr,
        "report": report,
        "scenes": [_scene(scene, trail, lr) for scene in scenes],
        "trail": trail and trail.data(),
    }
    sources = "".join(picture.build(scene.diagram, is_live=True).source for scene in scenes)
    svgs = re.findall(r"(?s)<svg.*?</svg>", rendering.render(sources, "svg").decode())
    first, *others = (_NEEDLESS.sub("", svg) for svg in svgs)
    insides = "".join(f"<template>{svg}</template>" for svg in others)
    scripts = "camera", "cards", "why", "page"
    return Page(document.assemble("page", _TITLE, scripts, data, svg=first, insides=insides))


def _leaves(card: Card) -> list[Card | None]:
    cells = heat.heat_map(card)
    return cells.leaves if cells else []


def _single(card: Card) -> Card | None:
    return (card.results or (card,))[0] if len(card.values) == 1 else None


def _scene(scene: Scene, trail: Trail | None, lr: float | None) -> dict[str, object]:
    diagram = scene.diagram
    number = {card: i for i, card in enumerate(diagram.cards)}
    ids = {a: f"arrow-{i}-{j}" for card, i in number.items() for j, a in enumerate(card.arrows)}
    maps = {card: cells for card in diagram.cards if (cells := heat.heat_map(card))}
    in_trail = trail.by_node if trail else {}

    def in_cells(card: Card, numbers: list[float]) -> list[float | str] | None:
        if card not in maps:
            return None
        return [document.number(x, 5) for x in maps[card].shown(numbers)]

    def step_data(step: Step, phase: str) -> dict[str, object]:
        data: dict[str, object] = {
            "phase": phase,
            "line": step.line,
            "cards": [number[card] for card in step.cards],
            "arrows": [ids[arrow] for arrow in step.arrows],
        }
        if numbers := step.gradients or step.values:
            cells = in_cells(step.cards[0], numbers)
            data |= {"text": summary(numbers), "exact": repr(numbers[0]), "cells": cells}
        return data

    def card_data(card: Card) -> dict[str, object]:
        single = _single(card) if card.is_share or not diagram.is_part else None
        return {
            "name": card.name,
            "value": card.value_text(),
            "gradient": document.number(card.gradients[0], 17) if len(card.values) == 1 else None,
            "remarks": labels.remarks(card),
            "arrows": [
                [
                    number[a.source],
                    a.slope and document.number(a.slope, 17),
                    a.taken and card.reached,
                ]
                for a in card.arrows
            ],
            "isFolded": card.kind == "group" and len(card.members) > 1,
            "isData": card.is_plain_array,
            "isShare": card.is_share,
            "isTrained": card.is_leaf and not card.is_data,
            "opens": scene.opens.get(card),
            "node": in_trail.get(single.node) if single and single.node is not None else None,
            "map": {
                "width": maps[card].shape[1],
                "values": in_cells(card, card.values),
                "nodes": [
                    in_trail.get(leaf.node) if leaf and leaf.node is not None else None
                    for leaf in maps[card].leaves
                ],
                "names": maps[card].names,
            }
            if card in maps
            else None,
        }

    phases = {
        "Forward pass": walkthrough.forward(diagram),
        "Backward pass": walkthrough.backward(diagram),
    }
    if lr and not diagram.is_part:
        phases["Update"] = walkthrough.update(diagram, lr)
    return {
        "title": scene.title,
        "parent": scene.parent,
        "row": diagram.row,
        "notes": diagram.notes,
        "explanations": labels.explanations(diagram),
        "cards": list(map(card_data, diagram.cards)),
        "steps": [step_data(step, phase) for phase, steps in phases.items() for step in steps],
    }

import io
import sys

import pytest

from autograd_mini.text import printable


@pytest.mark.parametrize(
    ("encoding", "text", "expected"),
    [
        ("utf-8", "∂E/∂w = σ(x) × −2", "∂E/∂w = σ(x) × −2"),
        ("cp1252", "∂E/∂w = σ(x) × −2", "dE/dw = sigma(x) × -2"),
        ("ascii", "∂E/∂w = σ(x) × −2", "dE/dw = sigma(x) * -2"),
        ("ascii", "Δx₁² … λ ≤ ½", "Deltax1^2 ... lambda <= 1/2"),
        ("cp1252", "é ő 重", "é o \\u91cd"),
    ],
)
def test_only_what_the_console_lacks_gets_a_stand_in(monkeypatch, encoding, text, expected):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert printable(text) == expected


@pytest.mark.parametrize("stream", [None, io.StringIO()])
def test_a_stream_with_no_encoding_takes_any_text(monkeypatch, stream):
    monkeypatch.setattr(sys, "stdout", stream)
    assert printable("∂σ") == "∂σ"

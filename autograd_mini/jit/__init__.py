"""Trace, simplify, lower to LLVM, call. Nothing here knows a derivative rule."""

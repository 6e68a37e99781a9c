"""Arithmetic as LLVM IR, and IR as machine code."""

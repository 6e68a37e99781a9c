"""The choice between the eager path and the compiled one."""

from autograd_mini.engine.tracing import TraceError
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job

# Compiling takes about as long as this many multiply-adds of the eager engine.
_WORTH_COMPILING = 200_000


def runner_for(job: Job, epochs: int, compile: bool | None) -> EagerRunner:
    if not wanted(compile, job.objective.work, epochs * len(job.data)):
        return EagerRunner(job)
    from autograd_mini.training.native import NativeRunner, warn_of
    from autograd_mini.training.rules import has_a_rule
    from autograd_mini.training.stepping import SteppingRunner

    if not has_a_rule(job.optimizer):
        return SteppingRunner(job)
    try:
        return NativeRunner(job)
    except TraceError as error:
        warn_of(error)
    return EagerRunner(job)


def wanted(compile: object, work: int, rows: int) -> bool:
    """`work` is the multiply-adds that a row costs the eager engine."""
    if compile not in (None, True, False):
        raise ValueError(f"compile must be None, True or False but is {compile!r}")
    return rows > 4 and rows * work > _WORTH_COMPILING if compile is None else bool(compile)

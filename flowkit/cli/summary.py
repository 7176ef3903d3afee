"""What a run did, and what to do next."""

from flowkit.cli.output import columns, command, counted, say
from flowkit.engine.status import Summary


def print_summary(summary: Summary, *, drained: bool) -> None:
    ending = "drained in" if drained and not summary.gave_up and not summary.halted else "stopped after"
    say(f"Flow {summary.flow!r} {ending} {summary.seconds:.1f} s: {summary.held:,} held, {summary.queued:,} queued.")
    rows = [["step", "in", "out", "dropped", "errors", "queued", "held"]]
    for step in summary.steps:
        figures = (step.taken, step.sent, step.dropped, step.failures, step.queued, step.held)
        rows.append([step.name, *(f"{figure:,}" for figure in figures)])
    for line in columns(rows, right=range(1, 7)):
        say(f"  {line}")
    for step in summary.steps:
        for name, value in step.counters.items():
            say(f"  {step.name} counted {name!r}: {value:,}")
    for step in summary.gave_up:
        say(f"Step {step.name!r} gave up: {step.detail}\nNothing is lost. Mend that, then run the same command again.")
    for step in summary.steps:
        if step.detail and step.state in ("waiting", "stopped"):
            say(f"Step {step.name!r} is waiting: {step.detail}")
    for step in summary.halted:
        say(f"Step {step.name!r} is stopped. {command('start', step.name)} starts it.")
    if summary.held:
        say(
            f"{counted(summary.held, 'FlowFile')} held. See why with {command('queue', 'list', summary.flow)}, "
            f"then {command('queue', 'retry', summary.flow)} or {command('queue', 'purge', summary.flow)}."
        )

"""What happened in one run of a program, in words."""

from ortmatrix.judge.differences import Reading
from ortmatrix.judge.program import Course
from ortmatrix.reports.matrix.row import Place, Reason
from ortmatrix.reports.sentences.reasons import difference_of
from ortmatrix.wording import clip, count

NOT_REPEATED = (
    "The program makes other calls each time it runs, so only each call's outputs and the exit "
    "code were compared. Fix its random seeds to have its path compared too."
)


def output_name(output: str, model: str) -> str:
    return f"{output} of {model}"


def fault_text(place: Place, fault: Reading | None, rest: str) -> str:
    """Name the call that fails. `rest` is the failure or, after a difference, its cure."""
    if fault is None:
        return f"{place.model}{f', call {place.call}' if place.call else ''}: {rest}"
    difference = difference_of(fault)
    where = f" ({difference.worst})" if difference.worst and not difference.limit else ""
    call = "" if difference.limit else f", call {place.call}"
    return f"output '{place.output}' of {place.model}{call}: {difference.detail}{where}{rest}"


def turn_text(place: Place, contrast: tuple[str, str, str] | None, made: int, usual: int) -> str:
    start = "a different model output sent the program on another path"
    if contrast:
        name, given, expected = contrast
        what = f"the input '{name}' is {given}, where on the baseline it was {expected}"
        return f"{start}: in its call {place.call} to {place.model}, {what}"
    if made == usual:
        return f"{start}: call {place.call} of {place.model} has other inputs than on the baseline"
    return f"{start}: it makes {count(made, 'call')} to {place.model} instead of {usual:,}"


def course_text(
    reason: Reason, course: Course, calls: int, models: int, first: str, last_line: str = ""
) -> str:
    """Word a verdict that no one model decided. `first` is the earliest difference, if any."""
    before = f"; before that, {'it differs in ' * first.startswith('output')}{first}" * bool(first)
    said = f" ({clip(last_line.strip(' ='), 200)})" if last_line else ""
    match reason:
        case "exit_code":
            return f"the program exits with {course.exit_code} instead of 0{said}{before}"
        case "program_hangs":
            return f"the program hangs outside its sessions, and was stopped{before}"
        case "unchecked" if course.exit_code is None:
            return "the program made far more calls than on the baseline, and was stopped"
        case "unchecked":
            return f"{count(course.unchecked, 'result')} could not be checked against the baseline"
        case "not_run":
            return "the program opens its models, and completes no call"
    return (
        f"{count(calls, 'call')} to {count(models, 'model')} {'agrees' if calls == 1 else 'agree'}"
    )

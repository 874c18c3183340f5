"""Each operation through the command line, as a whole process."""

from harness import POSTERITY, Side, process

from .problems import COMPONENTS, DEGREE, Problem

FLAGS = {"polynomial": ["--degree", str(DEGREE)], "mixture": ["--components", str(COMPONENTS)]}


def has_rival(problem: Problem) -> bool:
    """Whether `compare` gets a second, smaller model. A density of other columns would not be comparable."""
    return problem.kind != "density" and len(problem.numbers) > 1


def operations(problem: Problem) -> dict[str, Side]:
    """Between them, the four commands read, fit, save, load, predict, decide, score, compare, check and report."""
    model = ["--model", problem.model, *FLAGS.get(problem.model, [])]
    rival = [problem.formula(without_last_number=True)] * has_rival(problem)
    loss = {"number": ["--loss", "quantile:0.9"], "class": ["--loss", "loss.csv"], "density": []}[problem.kind]
    problem.loss().to_csv("loss.csv", index_label="truth")
    problem.frame(new=True).to_csv("new.csv", index=False)
    commands = {
        "fit": ["rows.csv", problem.formula(), *model, "--save", "fit.nc"],
        "predict": ["fit.nc", "new.csv", "-o", "out.csv", *([] if problem.model == "discriminant" else loss)],
        "compare": ["rows.csv", problem.formula(), *rival, *model],
        "report": ["rows.csv", problem.formula(), *model],
    }
    if problem.model == "discriminant":
        del commands["compare"]  # Labels without probabilities have no score to rank by.
    return {name: lambda line=(name, *rest): process(*POSTERITY, *line, cwd=".") for name, rest in commands.items()}

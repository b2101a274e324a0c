"""An anchor regression or DRIG fit in a model file."""

from scipy import sparse

from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.data.schema import Columns
from causalshift.data.state import State, read_array, read_optional_label
from causalshift.models.linear.fitting import LinearFit, shift_class_of
from causalshift.models.linear.model import read_line
from causalshift.models.linear.objective import Objective, Settings
from causalshift.models.linear.solver import Guarantee, Solver
from causalshift.models.linear.spectrum import decompose
from causalshift.models.linear.statistics import SAVE_STATISTICS, TrainingStatistics
from causalshift.numerics.row_space import RowSpace
from causalshift.validation.rule import read_held_out, write_held_out


def write_fit(fit: LinearFit, *, statistics: bool) -> State:
    """The state beyond the line and the training statistics. The objective is kept only with `statistics`."""
    settings, guarantee = fit.settings, fit.guarantee
    state: State = {
        "gamma": fit.gamma,
        "reference": fit.reference,
        "environment_weights": fit.weights,
        "center": settings.center,
        "ridge": settings.ridge,
        "lasso": settings.lasso,
        "untuned_alpha": fit.untuned_alpha,
        "held_out": write_held_out(fit.held_out, fit.rows),
        "guarantee": {
            "gamma_max": fit.gamma_max,
            "largest_gamma": guarantee.largest_gamma,
            "pooled_risk": guarantee.pooled_risk,
            "shifted_risk": guarantee.shifted_risk,
            "variance": guarantee.variance,
        },
        "objective": None,
    }
    if statistics:
        if fit.solver is None:
            raise InputError(SAVE_STATISTICS)
        objective, space = fit.solver.objective, fit.solver.space
        state["objective"] = {
            "pooled": objective.pooled,
            "contrast": objective.contrast,
            "center": objective.center,
            "free": objective.free,
            "solution": fit.reduced,
            "row_space": space and {"rows": space.rows, "mean": space.mean, "mix": space.mix},
        }
    return state


def read_fit(state: State, method: str, columns: Columns, rows: dict[Label, int]) -> LinearFit:
    """The checked fit of `method`, "anchor" or "drig"."""
    p, k = columns.features.width, columns.responses.width
    settings = Settings(method, str(state["center"]), float(state["ridge"]), float(state["lasso"]))
    reference = read_optional_label(state["reference"])
    weights = read_array(state, "environment_weights", (len(rows),))
    coef, intercept = read_line(state, columns)
    solver, reduced, guarantee = None, coef, None
    if (objective := state["objective"]) is not None:
        solver = _read_solver(objective, settings, p, k)
        reduced = read_array(objective, "solution", (len(solver.objective.free), k))
        gamma_max = solver.spectrum.gamma_max
    else:
        saved = state["guarantee"]
        risks = (read_array(saved, name, (k,)) for name in ("pooled_risk", "shifted_risk", "variance"))
        guarantee, gamma_max = Guarantee(float(saved["largest_gamma"]), *risks), float(saved["gamma_max"])
    return LinearFit(
        columns=columns,
        rows=rows,
        statistics=TrainingStatistics.from_state(
            state["statistics"], columns, shift_class_of(settings, reference, weights)
        ),
        settings=settings,
        weights=weights,
        reference=reference,
        held_out=read_held_out(state["held_out"]),
        gamma=float(state["gamma"]),
        gamma_max=gamma_max,
        coef=coef,
        intercept=intercept,
        reduced=reduced,
        solver=solver,
        saved_guarantee=guarantee,
        untuned_alpha=bool(state.get("untuned_alpha")),
    )


def _read_solver(state: State, settings: Settings, p: int, k: int) -> Solver:
    space = None
    if (saved := state["row_space"]) is not None:
        mix = read_array(saved, "mix", (None, None))
        rows = saved["rows"] if isinstance(saved["rows"], sparse.csc_array) else read_array(saved, "rows", (None, p))
        if rows.shape != (len(mix), p):
            raise ValueError("the rows do not fit their basis")
        space, p = RowSpace(rows, read_array(saved, "mean", (p,)), mix), mix.shape[1]
    objective = Objective(
        pooled=read_array(state, "pooled", (p + k, p + k)),
        contrast=read_array(state, "contrast", (p + k, p + k)),
        center=read_array(state, "center", (p + k,)),
        free=read_array(state, "free", (p,), "b"),
    )
    return Solver(settings, objective, decompose(objective, settings.ridge), space)

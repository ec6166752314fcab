"""Users' fitted models as plain data: LightGBM's text, torch layers with their weights, or skops.

Loading any of these builds only the layers listed here and the types in `trusted_names`.
All else is a pickle, which needs trust.

Nothing trusted can call, import or evaluate what a file names. That rules out `functools.partial`,
the `operator` module, scorers and SciPy's distributions; `recipes` rebuilds the last two.
"""

import inspect
import pickle
import re
from collections import OrderedDict
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .._model import ModelError, Package, is_instance

# Each layer of torch.nn that can be saved, with the arguments that rebuild it.
TORCH_LAYERS: dict[str, tuple[str, ...]] = {
    "Linear": ("in_features", "out_features", "bias"),
    "BatchNorm1d": ("num_features", "eps", "momentum", "affine", "track_running_stats"),
    "LayerNorm": ("normalized_shape", "eps", "elementwise_affine", "bias"),
    "Dropout": ("p",),
    "Flatten": ("start_dim", "end_dim"),
    "LeakyReLU": ("negative_slope",),
    "ELU": ("alpha",),
    "GELU": ("approximate",),
    "Softplus": ("beta", "threshold"),
    "PReLU": ("num_parameters",),
    **dict.fromkeys(["Softmax", "LogSoftmax"], ("dim",)),
    **dict.fromkeys(["Identity", "ReLU", "SELU", "SiLU", "Mish", "Sigmoid", "Tanh"], ()),
}

_NAMED = {
    "builtins": "object range slice",
    "collections": "OrderedDict defaultdict",
    "lightgbm": "basic.Booster sklearn.LGBMClassifier sklearn.LGBMRegressor",
    "numpy": "dtype",
    "scipy.sparse": "_csc.csc_array _csc.csc_matrix _csr.csr_array _csr.csr_matrix",
    "sklearn": """
        calibration._CalibratedClassifier calibration._SigmoidCalibration
        calibration._TemperatureScaling
        cluster._bisect_k_means._BisectingTree
        cluster._kmeans._kmeans_single_elkan cluster._kmeans._kmeans_single_lloyd
        compose._column_transformer._RemainderColsList
        compose._column_transformer.make_column_selector
        ensemble._hist_gradient_boosting.predictor.TreePredictor
        gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace
        impute._iterative.IterativeImputer impute._iterative._ImputerTriplet
        metrics._scorer._PassthroughScorer
        model_selection._search_successive_halving.HalvingGridSearchCV
        model_selection._search_successive_halving.HalvingRandomSearchCV
        multiclass._ConstantPredictor
        neighbors._ball_tree.BallTree neighbors._kd_tree.KDTree
        neural_network._stochastic_optimizers.AdamOptimizer
        neural_network._stochastic_optimizers.SGDOptimizer
        tree._tree.Tree utils._bunch.Bunch
    """,
}
# Patterns for more trusted names, by module: plain formulas, and classes that hold only numbers.
_MATCHING = {
    "sklearn._loss._loss": r"Cy\w+(Loss|LossIdentity|Error)",
    "sklearn._loss.loss": r"\w+(Loss|LossIdentity|Error)",
    "sklearn.feature_selection": r"chi2|[fr]_(classif|regression)|mutual_info_\w+",
    "sklearn.gaussian_process.kernels": r"[A-Z]\w+",
    "sklearn.metrics": r"\w+_(score|error|loss|deviance|corrcoef)",
    "sklearn.metrics._dist_metrics": r"(?!PyFunc)\w+Distance(32|64)",
    "sklearn.model_selection": r"\w*(Fold|Split|Out)",
}
_OF_NUMPY = np.clip, np.max, np.mean, np.median, np.min, np.nan_to_num, np.std, np.sum


def dump_fitted(fitted: Any, name: str, trust: bool) -> list[Any]:
    """A fitted model as [format name, *parts]. With `trust`, a pickle is the fallback."""
    try:
        return _dump_safely(fitted)
    except Exception as error:
        if not trust:
            raise TypeError(
                f"The model of learnware {name!r}, a {type(fitted).__name__}, has no safe format: "
                f"{error}. Pass trust=True to pickle it; it then loads only for those who also "
                "pass trust=True."
            ) from error
    return pickled(fitted, name)


def pickled(fitted: Any, name: str) -> list[Any]:
    import cloudpickle

    if isinstance(fitted, Package):
        return ["package", fitted.data]
    try:
        return ["pickle", cloudpickle.dumps(fitted)]
    except Exception as error:
        raise TypeError(f"The model of learnware {name!r} cannot be pickled: {error}") from error


def load_fitted(parts: list[Any], name: str, trust: bool) -> Any:
    try:
        if parts[0] not in ("pickle", "package"):
            return _load_safely(*parts)
        if not trust:
            raise ValueError("it is a pickle, which can run any code. Pass trust=True to allow it")
        return pickle.loads(parts[1]) if parts[0] == "pickle" else Package(parts[1])
    except Exception as error:
        raise ModelError(f"The model of learnware {name!r} was not loaded: {error}.") from error


def _dump_safely(fitted: Any) -> list[Any]:
    if is_instance(fitted, "lightgbm", "Booster"):
        return ["lightgbm", fitted.model_to_string().encode()]
    if is_instance(fitted, "torch.nn", "Module"):
        state = fitted.state_dict()
        return ["torch", _layout(fitted), list(state), [v.cpu().numpy() for v in state.values()]]
    import skops.io

    from .recipes import taken_apart

    rest, recipes = taken_apart(fitted)
    data = _of_trusted_types(skops.io.dumps((rest, recipes) if recipes else fitted))
    return ["skops with recipes" if recipes else "skops", data]


def _of_trusted_types(data: bytes) -> bytes:
    import skops.io

    if unknown := sorted(set(skops.io.get_untrusted_types(data=data)) - trusted_names()):
        raise ValueError(f"it holds {', '.join(unknown)}, which is not known to be safe to load")
    return data


def _load_safely(kind: str, *parts: Any) -> Any:
    if kind == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_str=parts[0].decode())
    if kind == "torch":
        import torch

        layout, names, arrays = parts
        with torch.device("meta"):  # allocates nothing, and draws no random numbers
            module = _module(*layout)
        state = dict(zip(names, map(torch.tensor, arrays), strict=True))
        module.load_state_dict(state, assign=True)
        return module.eval()
    if kind not in ("skops", "skops with recipes"):
        raise ValueError(f"{kind!r} is not a known format")
    import skops.io

    from .recipes import put_together

    loaded = skops.io.loads(_of_trusted_types(parts[0]), trusted=list(trusted_names()))
    return loaded if kind == "skops" else put_together(*loaded)


def _layout(module: Any) -> list[Any]:
    import torch

    kind = type(module).__name__
    known = kind in (*TORCH_LAYERS, "Sequential") and type(module) is getattr(torch.nn, kind)
    patched = any(map(callable, vars(module).values()))
    if not known or patched or module._forward_hooks or module._forward_pre_hooks:
        raise ValueError(
            f"its {kind} is not one of the supported layers of torch.nn, or has hooks or replaced "
            "methods"
        )
    if kind == "Sequential":
        return [kind, [[name, _layout(layer)] for name, layer in module._modules.items()]]
    return [
        kind,
        [
            module.bias is not None if argument == "bias" else getattr(module, argument)
            for argument in TORCH_LAYERS[kind]
        ],
    ]


def _module(kind: str, arguments: list[Any]) -> Any:
    import torch

    if kind == "Sequential":
        return torch.nn.Sequential(OrderedDict((name, _module(*part)) for name, part in arguments))
    options = dict(zip(TORCH_LAYERS[kind], arguments, strict=True))
    return getattr(torch.nn, kind)(**options)


@cache
def trusted_names() -> frozenset[str]:
    named = [f"{package}.{name}" for package, names in _NAMED.items() for name in names.split()]
    members = [
        member
        for module, pattern in _MATCHING.items()
        for name, member in vars(import_module(module)).items()
        if re.fullmatch(pattern, name)
        and (inspect.isclass(member) or inspect.isfunction(member))
        and member.__module__.startswith("sklearn.")
    ]
    return frozenset(named + [f"{m.__module__}.{m.__name__}" for m in (*members, *_OF_NUMPY)])

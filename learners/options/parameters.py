"""This module gives the estimators their parameters, and reads `Options` from those."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from features.errors import InputError
from learners.model import require_known
from learners.options.option import Parameter
from learners.options.table import RULES, UPDATE_SWITCHES, WHOLE_PASS, Options

Estimator = TypeVar("Estimator", bound=type)

#: Each option that has a parameter is here under that parameter's name.
BY_PARAMETER = {
    option.parameter.name: (option, option.parameter)
    for option in Options.options.values()
    if option.parameter
}
#: A parameter may set these options besides its own.
_ALSO_SETS = {
    "update": (*UPDATE_SWITCHES, *filter(RULES.get, RULES)),
    "hidden_units": ("passes_input",),
}
_PLAIN_TYPES = (int, float, str, bool, tuple)


def plain(value: Any) -> Any:
    """Convert a NumPy scalar, as a grid search may pass, to a Python one. Leave other values."""
    return value.item() if isinstance(value, np.generic) else value


class ParameterOptions(Options):
    """`ParameterOptions` are `Options` that came from an estimator's parameters.

    A sweep over them uses the parameters' names, and not the flags'.
    """

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Return the options that the parameters set. A parameter at its default sets none.

        >>> ParameterOptions.of({"l1": 0.0, "l2": 0.0, "update": "ftrl", "ngrams": 2}).given
        {'l2': 0.0, 'ftrl': True, 'ngram': ('2',)}
        """
        options = cls()
        for name, value in parameters.items():
            if name in BY_PARAMETER and value is not BY_PARAMETER[name][1].default:
                vars(options).update(_options_for(name, plain(value)))
        return options

    def choices(self) -> dict[str, list[Any]]:
        if not isinstance(sweep := self.sweep or {}, Mapping):
            raise InputError("sweep must be a dict of lists, as in {'l2': [0, 1e-6]}")
        names = [name for name, (option, _) in BY_PARAMETER.items() if option.can_sweep]
        for name, values in sweep.items():
            if name not in names:
                raise InputError(f"sweep takes {', '.join(sorted(names))}; not {name!r}")
            if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
                raise InputError(f"sweep needs a list of values for {name}, not {values!r}")
        return {name: [*map(plain, values)] for name, values in sweep.items()}

    def varied(self, values: Mapping[str, Any]) -> Self:
        options = self
        for name, value in values.items():
            options = options.without(BY_PARAMETER[name][0].name, *_ALSO_SETS.get(name, ()))
            options = options.replace(**_options_for(name, value))
        return options


def _options_for(name: str, value: Any) -> dict[str, Any]:
    option, parameter = BY_PARAMETER[name]
    if value is None and name in ("bins", "interactions"):
        return {option.name: ()}
    if value is None or (type(value) in _PLAIN_TYPES and value == parameter.default):
        return {}
    options = parameter.to_options(value) if parameter.to_options else {option.name: value}
    if option.name in options:
        option.check(options[option.name], name)
    return options


def parameters_from(options: Options) -> dict[str, Any]:
    """Translate options into the closest parameters of an estimator.

    The command uses this to save a model that it has trained on a table as an estimator.

    >>> parameters_from(Options(l2=0.1, ftrl=True, ngram=("2",), quiet=True))
    {'l2': 0.1, 'ngrams': 2, 'update': 'ftrl'}
    """
    given = options.given
    parameters = {
        name: given[option.name]
        for name, (option, _) in BY_PARAMETER.items()
        if option.name in given
    }
    for name in parameters.keys() & {"ngrams", "skips"}:
        parameters[name] = int(parameters[name][-1])
    if options.minibatch == WHOLE_PASS:
        parameters["minibatch"] = "all"
    if updates := [name for name in _ALSO_SETS["update"] if name in given] or ["sgd"] * options.sgd:
        parameters["update"] = "+".join(updates)
    return parameters


def with_parameters(*groups: str | Parameter, **defaults: Any) -> Callable[[Estimator], Estimator]:
    """Return a class decorator that generates an estimator's keyword-only constructor.

    Each of ``groups`` names a group of parameters in `learners.options.table`, such as "linear", or
    is an extra `Parameter` for this class. ``defaults`` override the parameters' defaults. The
    class also keeps the parameters of its base. Every parameter's help is added to the class's
    docstring.
    """

    def decorate(cls: Any) -> Any:
        parameters = [*getattr(cls, "_parameter_list", ())]
        parameters += [
            parameter._replace(help=parameter.help or option.help)
            for option, parameter in BY_PARAMETER.values()
            if parameter.group in groups
        ]
        parameters += [group for group in groups if isinstance(group, Parameter)]
        parameters = [
            parameter._replace(default=defaults.get(parameter.name, parameter.default))
            for parameter in parameters
        ]
        values = {parameter.name: parameter.default for parameter in parameters}

        def __init__(self: object, **arguments: object) -> None:
            require_known(cls, arguments, values)
            vars(self).update(values | arguments)

        __init__.__qualname__ = f"{cls.__name__}.__init__"
        keyword = inspect.Parameter.KEYWORD_ONLY
        keywords = [
            inspect.Parameter(name, keyword, default=value) for name, value in values.items()
        ]
        first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        __init__.__signature__ = inspect.Signature([first, *keywords])  # type: ignore[attr-defined]
        helps = (
            textwrap.fill(f"{parameter.name}: {parameter.help}.", 96, subsequent_indent="    ")
            for parameter in parameters
        )
        lines = inspect.cleandoc(cls.__doc__), "", "Parameters, all keywords:", "", *helps
        cls.__init__, cls.__doc__, cls._parameter_list = __init__, "\n".join(lines), parameters
        return cls

    return decorate

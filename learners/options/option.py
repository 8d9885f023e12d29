"""This module says what an option is, and which kinds of value an option can take."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

from features.errors import InputError

#: A number must fit 32 bits.
LARGEST = 3e38


class Value(NamedTuple):
    """A `Value` describes the type of an option's value: how to parse it, and what is allowed."""

    metavar: str = ""  # It is empty for a switch, which takes nothing.
    parse: Callable[[str], Any] = str  # It raises ValueError, with the cause, for bad text.
    limits: tuple[float, float] | None = None  # If they are integers, the value must be one too.
    choices: tuple[str, ...] = ()
    repeats: bool = False  # The flag may be given several times, and its value is a tuple.

    def expectation(self, value: object) -> str | None:
        """Return what the value should have been, or None if it is allowed.

        >>> whole(1, 32).expectation(33)
        'a whole number from 1 to 32'
        """
        if self.choices and value not in self.choices:
            return f"one of {', '.join(map(repr, self.choices))}"
        if not self.limits:
            return None
        lowest, highest = self.limits
        is_whole = isinstance(lowest, int)
        if isinstance(value, int if is_whole else int | float) and lowest <= value <= highest:
            return None
        if is_whole and highest == _MOST:
            return f"a whole number of {lowest} or more"
        if is_whole:
            return f"a whole number from {lowest} to {highest}"
        return f"a number from {lowest:.7g} to {highest:.7g}"


_MOST = 1 << 62
SWITCH, OFF_SWITCH = Value(parse=lambda _: True), Value(parse=lambda _: False)


def _number_or_text(convert: Callable[[str], float]) -> Callable[[str], object]:
    """Return a parser that leaves bad text as it is, for `Value.expectation` to refuse."""

    def parse(text: str) -> object:
        try:
            return convert(text)
        except ValueError:
            return text

    return parse


def whole(lowest: int, highest: int = _MOST, metavar: str = "N") -> Value:
    return Value(metavar, _number_or_text(int), (lowest, highest))


def real(lowest: float = -LARGEST, highest: float = LARGEST) -> Value:
    return Value("X", _number_or_text(float), (float(lowest), float(highest)))


def one_of(*choices: str, metavar: str = "") -> Value:
    return Value(metavar or "|".join(choices), choices=choices)


def several(metavar: str, parse: Callable[[str], Any] = str) -> Value:
    """Return the `Value` of a flag that may be repeated, and so collects a tuple.

    If ``parse`` returns a list, each of its items is added to that tuple.
    """
    return Value(metavar, parse, repeats=True)


#: This stands for the option's own default.
SAME_DEFAULT = math.nan


class Parameter(NamedTuple):
    """A `Parameter` describes how an option appears as a keyword of an estimator's constructor."""

    name: str
    default: Any = SAME_DEFAULT
    help: str = ""  # This is given if the option's own help does not fit Python.
    group: str = "linear"  # An estimator lists the groups of parameters that it takes.
    #: Where a parameter is more than its option's value, this gives all the options that it sets.
    to_options: Callable[[Any], dict[str, Any]] | None = None


class Option(NamedTuple):
    """An `Option` describes one option: its flags, help, default and type of value.

    `Section.option` makes one for each declaration in `learners.options.table`.
    """

    section: str
    flags: tuple[str, ...]  # The long flag comes last. An option of Python's alone has none.
    help: str
    value: Value
    default: Any
    name: str = ""  # This is the attribute that holds the value.
    parameter: Parameter | None = None
    can_sweep: bool = False
    data: Literal["any", "text", "table"] = "any"  # With other data, the flag is refused.
    recipe_field: str = ""  # The value goes to this field of the model's `Recipe`.
    is_fixed: bool = False  # It decides what a weight means, so a loaded model cannot change it.
    needs: tuple[str, ...] = ()  # It means nothing without one of these flags.
    in_vw_model: bool = False  # VW keeps the flag in its model files.

    @property
    def flag(self) -> str:
        """Return the long flag, such as ``--learning_rate``."""
        return self.flags[-1]

    def parse(self, text: str) -> Any:
        """Return the value that a flag's text stands for."""
        try:
            value = self.value.parse(text)
        except ValueError as error:
            raise InputError(f"{self.flag}: {error}") from None
        if expected := self.value.expectation(value):
            raise InputError(f"{self.flag}: '{text}' is not {expected}")
        return value

    def check(self, value: object, name: str) -> None:
        """Raise `InputError` if a value from Python or from a model file is not allowed.

        The message calls the option ``name``.
        """
        is_default = value is self.default or (type(value) is int and value == self.default)
        if not is_default and (expected := self.value.expectation(value)):
            raise InputError(f"{name} must be {expected}, not {value!r}")


class Section:
    """A `Section` is a group of options under one heading of ``--help``.

    Its ``traits`` are default values for the fields of each `Option` in it, such as ``can_sweep``.
    """

    def __init__(self, title: str, **traits: Any) -> None:
        self.title, self._traits = title, traits

    def option(
        self,
        flags: str,
        help: str,
        value: Value = SWITCH,
        default: Any = None,
        parameter: str | Parameter | None = None,
        **traits: Any,
    ) -> Any:
        """Declare an option, in the body of an `OptionSet`. ``traits`` are fields of `Option`."""
        if default is None and (value.repeats or value is SWITCH):
            default = () if value.repeats else False
        parameter = Parameter(parameter) if isinstance(parameter, str) else parameter
        if parameter and parameter.default is SAME_DEFAULT:
            parameter = parameter._replace(default=default)
        row = self.title, tuple(flags.split()), help, value, default
        return Option(*row, parameter=parameter, **self._traits | traits)


class OptionSet:
    """An `OptionSet` has an attribute for each option, with the value given or else the default.

    >>> class Example(OptionSet):
    ...     size: int = Section("sizes").option("--size", "the size", whole(1), 8)
    >>> Example().size, Example(size=3).size, Example(size=3).given
    (8, 3, {'size': 3})
    """

    #: These are the options of this class and of its bases, by name.
    options: ClassVar[Mapping[str, Option]] = {}

    def __init_subclass__(cls) -> None:
        inherited = (getattr(base, "options", {}).items() for base in cls.__bases__)
        cls.options = {name: option for options in inherited for name, option in options}
        for name, declared in [*vars(cls).items()]:
            if isinstance(declared, Option):
                cls.declare(name, declared)

    @classmethod
    def declare(cls, name: str, option: Option) -> None:
        cls.options = {**cls.options, name: option._replace(name=name)}
        # A function that is a default must not become a method.
        setattr(
            cls, name, staticmethod(option.default) if callable(option.default) else option.default
        )

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    @property
    def given(self) -> dict[str, Any]:
        return vars(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values for the named options."""
        return type(self)(**vars(self) | changes)

    def without(self, *names: str) -> Self:
        """Return a copy in which the named options are at their defaults again."""
        return type(self)(
            **{name: value for name, value in vars(self).items() if name not in names}
        )

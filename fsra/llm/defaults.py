"""Values that remember who chose them. Each equals its plain twin, so it changes no key."""


class DefaultText(str):
    """Text that may give way to a better guess."""


class DefaultNumber(int):
    """A number that may give way to what a service needs."""


class GivenText(str):
    """Text that the user gave for this very run, in a flag or an argument."""


class ForeignText(str):
    """Text from someone else's profile."""


class ForeignNumber(float):
    """A number from someone else's profile."""


def is_default(value: object) -> bool:
    return isinstance(value, DefaultText | DefaultNumber)


def is_foreign(value: object) -> bool:
    return isinstance(value, ForeignText | ForeignNumber)

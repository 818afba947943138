"""Values that nobody chose. Each equals its plain twin, so it changes no key."""


class DefaultText(str):
    """Text that may give way to a better guess."""


class DefaultNumber(int):
    """A number that may give way to what a service needs."""


def is_default(value: object) -> bool:
    return isinstance(value, DefaultText | DefaultNumber)

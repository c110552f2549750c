"""The failures that a user can act on. The command line prints them as one line."""


class TextsiftError(Exception):
    """Something failed while running."""

    exit_code = 1


class Halt(TextsiftError):
    """Starting again would only meet the same trouble, or add to it."""


class UsageError(TextsiftError):
    """A wrong argument, setting, input file or bundle."""

    exit_code = 2

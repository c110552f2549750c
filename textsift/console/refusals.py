"""What the console will not do. Each message is a sentence for the moderator, and each kind has its HTTP status."""

from textsift.errors import UsageError


class Refusal(UsageError):
    status: int


class Forbidden(Refusal):
    status = 403


class Missing(Refusal):
    status = 404


class Conflict(Refusal):
    """Someone else was first."""

    status = 409


class Invalid(Refusal):
    status = 422


class TooOften(Refusal):
    status = 429

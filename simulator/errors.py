"""The error with which a simulated cloud refuses a call."""


class CloudError(Exception):
    """A refusal. Pulumi shows the message; a REST route answers with `status` and `code`."""

    def __init__(self, message: str, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code

"""The one exception that is the user's to mend."""


class UserError(Exception):
    """A mistake in what the user gave. Its message is one line that names the cause and the cure."""

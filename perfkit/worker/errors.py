"""Ends of a run that are no crash. Each message names the cause and the fix."""


class Refused(Exception):
    """The request is wrong or lacks something that the user can supply."""


class Unsupported(Exception):
    """This build of torch cannot do what was asked. The run is recorded as skipped."""

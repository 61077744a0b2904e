"""Marks for the fields that hold text from outside. Scrubbing touches no other field.

    problem: str = field(default="", metadata=TEXT)

A mark covers every string in the field, but never a dict's keys.
"""

import enum


class Holds(enum.Enum):
    PATHS = enum.auto()  # a name, a path or a URL, or our own sentence that may quote one
    TEXT = enum.auto()  # whatever a user or a program wrote
    ARGUMENTS = enum.auto()  # the words of a command
    VARIABLES = enum.auto()  # values, by the names of their variables


PATHS = {Holds: Holds.PATHS}
TEXT = {Holds: Holds.TEXT}
ARGUMENTS = {Holds: Holds.ARGUMENTS}
VARIABLES = {Holds: Holds.VARIABLES}

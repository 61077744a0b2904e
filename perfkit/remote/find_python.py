"""Finding, from a shell on another machine, a Python that can run the bundle."""

import re

from perfkit.measure.plan import Plan

_NONE_FOUND = "perfkit-found-no-python"

# Tries $wanted, then the usual names, and leaves the answer in $python. It is one line with no single quote,
# backslash or exclamation mark, so that it passes unchanged through any login shell, csh and fish too.
FIND_PYTHON = " ".join(
    f"""
    case $wanted in "~/"*) wanted=$HOME/${{wanted#??}};; esac;
    python=; old=;
    for name in ${{wanted:+"$wanted" "$wanted/bin/python"}} python3 python python3.14 python3.13 python3.12
    python3.11; do
        version=$("$name" -S -c "import sys; print(sys.version.split()[0])" 2>/dev/null </dev/null);
        case $version in
            3.1[1-9].*|3.[2-9][0-9].*) python=$name; break;;
            [23].*) old=${{old:-$version}};;
        esac;
    done;
    [ -n "$python" ] || {{ echo "{_NONE_FOUND} $old" >&2; exit 127; }};
    """.split()
)


def wanted_python(plan: Plan) -> str | None:
    """A case that names no interpreter gets the supervisor's, which must then be the machine's usual one."""
    pythons = [case.python for case in plan.cases]
    return pythons[0] if pythons and all(pythons) else None


def python_problem(stderr: str) -> str | None:
    """What to tell the user, if `stderr` shows that FIND_PYTHON failed."""
    failed = re.search(rf"{_NONE_FOUND} ?(\S*)", stderr)
    if failed is None:
        return None
    if failed[1]:
        return (
            f"Its Python is {failed[1]}, and perfkit's supervisor needs 3.11 or later. Install one, which "
            "needs no torch: --python may still name the older one, for the worker alone."
        )
    return "No Python was found there. Install Python 3.11 or later, or give its path there with --python."

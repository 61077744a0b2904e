"""What a record measured, and the order of such revisions."""

import re
from collections import defaultdict
from collections.abc import Sequence

from perfkit.record.run import Record

_HASH = re.compile(r"[0-9a-f]{7,64}")
# A build's local version, as in `+cpu`, and a commit within a longer name. Neither has an order.
_UNORDERED = re.compile(
    r"\+.*| \([0-9a-f]+\)$|(?<![0-9a-z])(?:g(?:it)?[0-9a-f]{7,}|(?=\d*[a-f])[0-9a-f]{7,})(?![0-9a-z])"
)
_PART = re.compile(r"(?<=\d)[._-]?(dev|alpha|a|beta|b|rc)(?=[.-]?\d)|(\d{1,30})")
_BEFORE_RELEASE = {"dev": -5, "a": -4, "alpha": -4, "b": -3, "beta": -3, "rc": -2}
_END = -1


def revision_of(record: Record) -> str | None:
    """What --revision said, or else torch's version and commit."""
    if record.method.revision or not (torch := record.software.torch):
        return record.method.revision
    commit = torch.git_version[:10]
    is_news = _HASH.fullmatch(commit) and commit[:7] not in torch.version
    return f"{torch.version} ({commit})" if is_news else torch.version


def in_order(names: Sequence[str]) -> list[str]:
    """`names` come as they were first measured. Those that are numbered alike then trade places."""
    hash_lengths = {len(name) for name in names if _HASH.fullmatch(name) and not name.isdigit()}
    places: dict[str, list[int]] = defaultdict(list)
    numbers = {}
    for place, name in enumerate(names):
        text = _UNORDERED.sub("", name.lower())
        # One short hash in thirty has no letter.
        if (digit := re.search(r"\d", text)) and not (name.isdigit() and len(name) in hash_lengths):
            places[text[: digit.start()].removeprefix("v")].append(place)
            parts = (_BEFORE_RELEASE[word] if word else int(digits) for word, digits in _PART.findall(text))
            numbers[name] = (*parts, _END)
    ordered = list(names)
    for alike in places.values():
        for place, name in zip(
            alike, sorted((names[p] for p in alike), key=numbers.__getitem__), strict=True
        ):
            ordered[place] = name
    return ordered

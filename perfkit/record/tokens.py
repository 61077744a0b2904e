"""What a generator's run keeps about its two stages. Their rates are among each process's figures."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tokens:
    prompt_tokens: int | None = None  # of one sequence; None where the prompt is an image or a sound
    weight_bytes: int | None = None  # that decoding reads each time that the batch gains a token
    # By event: the count for each token of the prompt, and for each new token after the first.
    prefill: dict[str, float] = field(default_factory=dict)
    decode: dict[str, float] = field(default_factory=dict)

"""The models that need only torch."""

from __future__ import annotations

import functools
from typing import Callable

from ..errors import Refused
from .catalog import CATALOG
from .contract import Config, Source, Workload
from .libraries import require
from .shapes import item_shape


def prepare(source: Source, config: Config) -> Callable[[], Workload]:
    require(source.target, "torch")
    from .assembly import preload

    preload(config)
    return _prepare_bert(source.target, config)


def _prepare_bert(name: str, config: Config) -> Callable[[], Workload]:
    from . import portable
    from .assembly import Model, assemble
    from .models import bert

    size, entry = bert.SIZES[name], CATALOG[name]
    (length,) = item_shape(config, entry.shape)
    if length > bert.POSITIONS:
        raise Refused(f"{name} takes at most {bert.POSITIONS} tokens. Give a smaller --input-shape.")

    def build() -> Workload:
        with portable.uninitialised():
            module = bert.Bert(size)
        portable.fill_weights(module, bert.gains(size))
        tokens = bert.synthetic_tokens(size, config.batch_size, length)
        model = Model(
            module,
            bert.inputs_for(tokens),
            entry.unit,
            f"{length} tokens",
            targets=bert.targets_for(tokens),
            loss=bert.loss,
            loss_in_eval=True,
            optimizer=functools.partial(bert.ScheduledAdam, width=size.width),
        )
        return assemble(model, config)

    return build

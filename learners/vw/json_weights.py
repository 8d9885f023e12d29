"""The weights in VW's JSON."""

from __future__ import annotations

import json

from learners.linear.model import LinearModel
from learners.vw.binary import vw_rows


def as_json(model: LinearModel) -> str:
    rows = vw_rows(model, is_resumable=False)
    pairs = zip(rows["slot"].tolist(), rows["values"][:, 0].tolist())
    return json.dumps({"weights": [{"index": index, "value": it} for index, it in pairs]})

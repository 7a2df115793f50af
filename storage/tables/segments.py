"""regional.parquet as one wide array, read a batch at a time: it has 17 rows for each visit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohort.storage.tables.columns import REGIONAL_MEASURES

SEGMENTS = 17
ROWS_A_BATCH = 2**20


def segment_values(path: Path, visits: pd.DataFrame) -> pd.DataFrame:
    """A column for each (measure, segment) that anyone has, for one visit of each person.

    A value that rests on the shape model alone says nothing of the person, and is left out.
    """
    names = [column.name for column in REGIONAL_MEASURES]
    values = np.full((len(names), SEGMENTS, len(visits)), np.nan)
    subject_ids = pd.Index(visits["subject_id"].astype(object))
    instances = np.append(visits["visit"].fillna(-1).to_numpy(int), -2)  # Row -1 matches no instance.
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(ROWS_A_BATCH):
            batch = batch.filter(pc.not_equal(batch["basis"].fill_null(""), "model"))
            who = batch["subject_id"].dictionary_encode()
            rows = subject_ids.get_indexer(who.dictionary.to_pylist())[who.indices.to_numpy()]
            used = instances[rows] == batch["visit"].fill_null(-1).to_numpy()
            segments = batch["segment"].to_numpy()[used] - 1
            for plane, name in zip(values, names, strict=True):
                plane[segments, rows[used]] = batch[name].to_numpy(zero_copy_only=False)[used]
    columns = pd.MultiIndex.from_product([names, range(1, SEGMENTS + 1)], names=["measure", "segment"])
    wide = pd.DataFrame(values.reshape(len(columns), -1).T, visits.index, columns, copy=False)
    return wide.dropna(axis=1, how="all")

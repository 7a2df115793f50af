"""regional.parquet as one wide array, read a batch at a time: it has 17 rows for each visit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cohort.kernels.values import Array
from cohort.storage.identity import identity_of
from cohort.storage.tables.columns import REGIONAL_MEASURES

SEGMENTS = 17
ROWS_A_BATCH = 2**20
NO_VISIT = -1


def visit_numbers(person_numbers: Array, instances: Array) -> Array:
    """One number for each person and visit, which is quicker to look up than the pair."""
    return np.asarray(person_numbers.astype(np.int64) * 2**32 + instances)


def segment_values(path: Path, visits: pd.DataFrame) -> pd.DataFrame:
    """A column for each (measure, segment) that anyone has, and a row for each of the visits.

    A value that rests on the shape model alone says nothing of the person, and is left out.
    """
    names = [column.name for column in REGIONAL_MEASURES]
    values = np.full((len(names), SEGMENTS, len(visits)), np.nan)
    person_numbers, subject_ids = pd.factorize(visits["subject_id"].astype(object))
    wanted = pd.Index(visit_numbers(person_numbers, visits["visit"].fillna(NO_VISIT).to_numpy(int)))
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(ROWS_A_BATCH):
            batch = batch.filter(pc.not_equal(batch["basis"].fill_null(""), "model"))
            who = batch["subject_id"].dictionary_encode()
            # Format 1 may hold the visit in the ID.
            named = [
                (each, None) if each.isdigit() else identity_of(each) for each in who.dictionary.to_pylist()
            ]
            people = subject_ids.get_indexer(pd.Index([each for each, _ in named]))[who.indices.to_numpy()]
            in_ids = pa.array([visit for _, visit in named], pa.int32()).take(who.indices)
            instances = pc.coalesce(batch["visit"], in_ids).fill_null(NO_VISIT).to_numpy()
            rows = wanted.get_indexer(pd.Index(visit_numbers(people, instances)))
            used = rows >= 0
            segments = batch["segment"].to_numpy()[used] - 1
            for plane, name in zip(values, names, strict=True):
                plane[segments, rows[used]] = batch[name].to_numpy(zero_copy_only=False)[used]
    for plane, column in zip(values, REGIONAL_MEASURES, strict=True):
        low, high = column.possible
        plane[(plane <= low) | (plane >= high)] = np.nan
    columns = pd.MultiIndex.from_product([names, range(1, SEGMENTS + 1)], names=["measure", "segment"])
    wide = pd.DataFrame(values.reshape(len(columns), -1).T, visits.index, columns, copy=False)
    return wide.dropna(axis=1, how="all")

"""A seeded generator of SAP purchasing tables, with change documents in order of time.

python -m benchmarks.purchasing FOLDER --rows 10000000
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.tracker import START, YEAR

# Table, field, new value, old value, share of a class's updates.
UPDATES = [
    ("EKPO", "NETPR", "        12.50", "        10.00", 14),
    ("EKPO", "BRTWR", "       125.00", "       100.00", 14),
    ("EKPO", "NETWR", "       125.00", "       100.00", 14),
    ("EKPO", "MENGE", "     5.000", "     4.000", 10),
    ("EKPO", "ELIKZ", "X", "", 8),
    ("EKPO", "LOEKZ", "L", "", 3),
    ("EKPO", "LOEKZ", "", "L", 1),
    ("EKET", "EINDT", "20240301", "20240201", 12),
    ("EKET", "MENGE", "     5.000", "     4.000", 10),
    ("EKKO", "FRGZU", "X", "", 7),
    ("EKKO", "FRGKE", "R", "B", 5),
    ("EKKO", "ZTERM", "0002", "0001", 2),
]
OTHER_CLASSES = 0.4


def generate(folder, rows, *, seed=1):
    """Write EKKO, EKPO, EKBE, CDHDR and a CDPOS of about that many rows, and return the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    count = max(rows // 20, 1)
    orders = pl.DataFrame(
        {
            "order": np.arange(count),
            "created": np.sort(rng.integers(START, START + 8 * YEAR, count)),
            "items": rng.geometric(0.4, count).clip(max=30),
            "MANDT": pl.Series(["100", "200"]).gather((rng.random(count) > 0.8).astype(int)),
        }
    ).with_columns(EBELN=(pl.col("order") + 4_500_000_000).cast(pl.String))

    def later(size):
        picked = orders[rng.integers(0, count, size)]
        return picked.with_columns(
            at=pl.col("created") + rng.lognormal(13, 1.3, size).astype(np.int64) + 1,
            item=(pl.col("items") * rng.random(size)).cast(pl.Int64) + 1,
        )

    def user(size):
        return "USER" + pl.Series(rng.integers(100, 900, size)).cast(pl.String)

    def clock(column, spelling):
        # Tools disagree about the repeated autumn hour, so nothing happens at two in the morning.
        seconds = pl.col(column) + 3600 * (pl.col(column) // 3600 % 24 == 2)
        return pl.from_epoch(seconds).dt.to_string(spelling)

    item = (pl.col("item") * 10).cast(pl.String).str.zfill(5)
    orders.select(
        "MANDT",
        "EBELN",
        BUKRS=pl.lit("1000"),
        BSTYP=pl.when(pl.col("order") % 25 == 7).then(pl.lit("K")).otherwise(pl.lit("F")),
        AEDAT=clock("created", "%Y%m%d"),
        ERNAM=user(count),
    ).write_parquet(folder / "EKKO.parquet")
    items = orders.with_columns(item=pl.int_ranges(1, pl.col("items") + 1)).explode("item")
    items.select("MANDT", "EBELN", EBELP=item, WERKS=pl.lit("1000")).write_parquet(
        folder / "EKPO.parquet"
    )
    history = later(items.height * 3 // 2).sort("at").with_row_index("number")
    history.select(
        "MANDT",
        "EBELN",
        EBELP=item,
        VGABE=pl.Series(rng.integers(1, 3, history.height)).cast(pl.String),
        GJAHR=clock("at", "%Y"),
        BELNR=(pl.col("number").cast(pl.Int64) + 5_000_000_000).cast(pl.String),
        SHKZG=pl.when(pl.col("number") % 20 == 3).then(pl.lit("H")).otherwise(pl.lit("S")),
        CPUDT=clock("at", "%Y%m%d"),
        CPUTM=clock("at", "%H%M%S"),
        ERNAM=user(history.height),
    ).write_parquet(folder / "EKBE.parquet")

    updates = later(int((rows - count) / 2.5))
    sales = pl.Series(rng.random(updates.height) < OTHER_CLASSES)
    headers = (
        pl.concat(
            [
                orders.with_columns(at="created", item=pl.lit(0, pl.Int64), sales=False),
                updates.with_columns(sales=sales),
            ]
        )
        .sort("at", maintain_order=True)
        .with_row_index("number", 1)
    )
    key = {
        "MANDANT": "MANDT",
        "OBJECTCLAS": pl.when("sales").then(pl.lit("VERKBELEG")).otherwise(pl.lit("EINKBELEG")),
        "OBJECTID": "EBELN",
        "CHANGENR": pl.col("number").cast(pl.String).str.zfill(10),
    }
    headers.select(
        **key,
        USERNAME=user(headers.height),
        UDATE=clock("at", "%Y%m%d"),
        UTIME=clock("at", "%H%M%S"),
    ).write_parquet(folder / "CDHDR.parquet")

    names = ["TABNAME", "FNAME", "VALUE_NEW", "VALUE_OLD", "share"]
    kinds = pl.DataFrame([*UPDATES, ("EKKO", "KEY", "", "", 0)], names, orient="row")
    creates = (headers["item"] == 0).to_numpy()
    sizes = np.where(creates, 1, rng.integers(1, 5, headers.height))
    owner = np.repeat(np.arange(headers.height), sizes)
    first = rng.choice(kinds.height, headers.height, p=kinds["share"] / kinds["share"].sum())
    step = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
    kind = np.where(creates[owner], len(UPDATES), (first[owner] + 2 * step) % len(UPDATES))
    table = pl.col("TABNAME")
    headers[owner].hstack(kinds[kind]).select(
        **key,
        TABNAME=pl.when("sales").then(pl.lit("VBAP")).otherwise(table),
        TABKEY=pl.concat_str(
            "MANDT",
            "EBELN",
            pl.when(pl.col("sales") | (table != "EKKO")).then(item),
            pl.when("sales").then(pl.lit("0")).when(table == "EKET").then(pl.lit("0001")),
            ignore_nulls=True,
        ),
        FNAME="FNAME",
        CHNGIND=pl.when(pl.col("FNAME") == "KEY").then(pl.lit("I")).otherwise(pl.lit("U")),
        VALUE_NEW="VALUE_NEW",
        VALUE_OLD="VALUE_OLD",
    ).write_parquet(folder / "CDPOS.parquet")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    generate(**vars(parser.parse_args()))

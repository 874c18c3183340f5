"""Many rows: in memory, streamed from Parquet, and on a cluster. The largest file takes 5 GB of temporary disk."""

from functools import partial

from harness import Case, additive, linear_frame, scratch_path

COLUMNS = 20


def full_posterior(data, **options):
    import posterity as po

    def job():
        fit = po.fit(po.Regression(additive(COLUMNS)), data, **options)
        return fit.summary(), fit.idata

    return job


def bayesian_ridge():
    from sklearn.linear_model import BayesianRidge

    frame = linear_frame(1_000_000, COLUMNS)
    return lambda: BayesianRidge().fit(frame.drop(columns="y"), frame["y"])


def parquet(rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    block, path = pa.table(linear_frame(250_000, COLUMNS)), scratch_path("large.parquet")
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(rows // len(block)):
            writer.write_table(block)
    return path


def read_only(rows):
    import pyarrow.parquet as pq

    file = pq.ParquetFile(parquet(rows))
    return lambda: sum(len(file.read_row_group(group)) for group in range(file.num_row_groups))


def on_workers(count):
    import pyarrow
    from distributed import Client, LocalCluster

    client = Client(LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None))
    client.run(lambda: pyarrow.set_cpu_count(1))
    return full_posterior(parquet(10_000_000), scheduler=client)


def streamed(rows):
    return full_posterior(parquet(rows))


CASES = [
    Case(
        "full posterior on 1,000,000 x 20",
        lambda: full_posterior(linear_frame(1_000_000, COLUMNS)),
        bayesian_ridge,
        "scikit-learn BayesianRidge",
        2,
    ),
    Case("3,000,000 x 20 from Parquet", partial(streamed, 3_000_000), partial(read_only, 3_000_000), "only reading"),
    Case(
        "30,000,000 x 20 from Parquet",
        partial(streamed, 30_000_000),
        partial(read_only, 30_000_000),
        "only reading",
        1 / 3,
        memory_mb=1000,
    ),
    Case("10,000,000 x 20 on two workers", partial(on_workers, 2), partial(on_workers, 1), "one worker", 1.6),
]

"""Runs of three steps on DBOS. Each step unzips a record, parses it and stores it, as a load does.

    dbos_steps.py REQUESTS THREADS

REQUESTS has the base64 of one zip on each line. The runs start inside this process, so the peer pays for no HTTP and no
SOAP. It prints "ready", waits for a line, and then prints the seconds that the runs took and the median milliseconds
between two steps. It finds Postgres by the PG* variables.
"""
import base64
import io
import os
import statistics
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psycopg
from dbos import DBOS
from lxml import etree

UPSERT = """INSERT INTO peer_records VALUES (%s, %s)
            ON CONFLICT (key) DO UPDATE SET body = excluded.body WHERE peer_records.body <> excluded.body"""
own = threading.local()


@DBOS.step()
def load(data):
    began = time.perf_counter()
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(data))) as archive:
        record = etree.fromstring(archive.read(archive.namelist()[0])).find(".//{*}genericSMF")
    if not hasattr(own, "connection"):
        own.connection = psycopg.connect(autocommit=True)
    key, body = record.findtext("{*}primaryAssetId"), etree.tostring(record, encoding="unicode")
    own.connection.execute(UPSERT, (key, body), prepare=True)
    return began, time.perf_counter()


@DBOS.workflow()
def three_loads(data):
    first, second, third = load(data), load(data), load(data)
    return second[0] - first[1], third[0] - second[1]


def main(path, threads):
    with open(path) as file:
        requests = file.read().split()
    url = f"postgresql://{os.environ['PGUSER']}@/{os.environ['PGDATABASE']}?host={os.environ['PGHOST']}"
    DBOS(config={"name": "peer", "system_database_url": url, "sys_db_pool_size": threads + 2, "log_level": "ERROR",
                 "executor_id": str(os.getpid())})
    DBOS.launch()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(three_loads, requests[:1] * threads))
        print("ready", flush=True)
        sys.stdin.readline()
        began = time.perf_counter()
        delays = [delay for pair in pool.map(three_loads, requests) for delay in pair]
        print(time.perf_counter() - began, statistics.median(delays) * 1000, flush=True)
    DBOS.destroy()


main(sys.argv[1], int(sys.argv[2]))

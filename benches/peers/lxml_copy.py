"""Loads a zip of securities as a careful script would: iterparse, streamed into COPY, then one upsert."""

import sys
import zipfile
from collections.abc import Iterator

import psycopg2
from lxml import etree

EML = "{http://www.eagleinvsys.com/2011/EagleML-2-0}"


def rows(path: str) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            for _, transaction in etree.iterparse(archive.open(name), tag=f"{EML}referenceTransaction"):
                security = transaction.find(f"{EML}genericSMF")
                key = f"{security.findtext(f'{EML}primaryAssetId')}^{security.findtext(f'{EML}primaryAssetType')}"
                body = etree.tostring(security, encoding="utf-8", with_tail=False)
                body = body.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\t", b"\\t")
                yield b"%b\t%b\n" % (key.encode(), body)
                transaction.clear()
                while transaction.getprevious() is not None:
                    del transaction.getparent()[0]


class RowFile:
    """The rows as the file that COPY reads."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self.lines = lines

    def read(self, _size: int) -> bytes:
        return b"".join(line for _, line in zip(range(64), self.lines))


def main(path: str) -> None:
    with psycopg2.connect("") as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS peer_securities (key text PRIMARY KEY, body text NOT NULL)")
        cursor.execute("CREATE TEMPORARY TABLE incoming (key text, body text)")
        cursor.copy_expert("COPY incoming FROM STDIN", RowFile(rows(path)))
        cursor.execute(
            "INSERT INTO peer_securities SELECT * FROM incoming ON CONFLICT (key) DO UPDATE SET body = excluded.body"
        )


if __name__ == "__main__":
    main(sys.argv[1])

"""Loads a table of securities as a careful script would: pandas or openpyxl, into COPY, then one upsert.

    table_copy.py pandas FILE.csv
    table_copy.py openpyxl FILE.xlsx
    table_copy.py workbook FILE.csv FILE.xlsx    only writes the workbook
"""

import csv
import datetime
import io
import sys

import psycopg2

RECORD = (
    "{0}^CUSIP\t<genericSMF><primaryAssetId>{0}</primaryAssetId><issueName>{1}</issueName><isin>{2}</isin>"
    "<assetCurrency>{3}</assetCurrency><issueCountry>{4}</issueCountry><couponRate>{5}</couponRate>"
    "<maturityDate>{6}</maturityDate><processingSecurityType>{7}</processingSecurityType>"
    "<effectiveDate>{8}</effectiveDate><xrefIdentifiers><xId><xId>{9}</xId><xIdType>HOUSE</xIdType></xId>"
    "</xrefIdentifiers><primaryAssetType>CUSIP</primaryAssetType><sourceName>VENDOR</sourceName></genericSMF>\n"
)
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\\": "\\\\", "\t": "\\t", "\n": "\\n"}


def by_pandas(path: str) -> str:
    import pandas

    table = pandas.read_csv(path, dtype=str, keep_default_na=False)
    pandas.to_numeric(table["Coupon"])
    for column in ("Maturity", "As of"):
        pandas.to_datetime(table[column], format="%Y-%m-%d")
    for character, escape in ESCAPES.items():
        table["Name"] = table["Name"].str.replace(character, escape, regex=False)
    return "".join(map(RECORD.format, *(table[column].tolist() for column in table.columns)))


def by_openpyxl(path: str) -> str:
    import openpyxl

    rows = openpyxl.load_workbook(path, read_only=True, data_only=True).active.iter_rows(min_row=2, values_only=True)
    escapes = str.maketrans(ESCAPES)
    return "".join(
        RECORD.format(cusip, name.translate(escapes), *texts, maturity.date(), kind, day.date(), house_id)
        for cusip, name, *texts, maturity, kind, day, house_id in rows
    )


def write_workbook(source: str, path: str) -> None:
    import openpyxl

    workbook = openpyxl.Workbook(write_only=True)
    sheet, as_date = workbook.create_sheet(), datetime.date.fromisoformat
    with open(source, newline="") as file:
        rows = csv.reader(file)
        sheet.append(next(rows))
        for *texts, coupon, maturity, kind, day, house_id in rows:
            sheet.append([*texts, float(coupon), as_date(maturity), kind, as_date(day), house_id])
    workbook.save(path)


def store(rows: str) -> None:
    with psycopg2.connect("") as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS peer_securities (key text PRIMARY KEY, body text NOT NULL)")
        cursor.execute("CREATE TEMPORARY TABLE incoming (key text, body text)")
        cursor.copy_expert("COPY incoming FROM STDIN", io.BytesIO(rows.encode()), size=1 << 18)
        cursor.execute(
            "INSERT INTO peer_securities SELECT * FROM incoming ON CONFLICT (key) DO UPDATE SET body = excluded.body"
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pandas", path]:
            store(by_pandas(path))
        case ["openpyxl", path]:
            store(by_openpyxl(path))
        case ["workbook", source, path]:
            write_workbook(source, path)
        case _:
            sys.exit(__doc__)

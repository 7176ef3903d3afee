import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

from flowkit import FlowFile
from flowkit.processors import LogMessage
from flowkit.testing import run
from tests.docs.pages import PAGES
from tests.processors.archives.test_compression import zipped


def test_an_archive_gets_one_mail_whatever_becomes_of_its_files():
    (block := PAGES["recipes"].blocks[0]).save()
    with closing(sqlite3.connect("prices.db")) as db:
        db.execute("CREATE TABLE prices (sku TEXT PRIMARY KEY, price NUMERIC CHECK (price > 0))")
    files = {"some.csv": "sku;price\na;1.50\nb;n/a\nc;-1\n", "none.csv": "sku,price\nd,n/a\n", "broken.xlsx": "junk"}
    out = run(
        runpy.run_path(str(block.file))["flow"],
        inputs={"get_file": [FlowFile(zipped(files), {"filename": "acme.zip"})]},
        replace={"put_email": LogMessage("sent")},
        connections={"warehouse": "sqlite:///prices.db"},
    )
    (mail,) = out["put_email"]["success"]
    assert [line.rpartition(": ")[2] for line in mail.text.splitlines()] == ["3", "1", "4", "0"]
    assert mail.attributes["filename"] == "acme.zip"
    assert len(list(Path("rejects/acme.zip").iterdir())) == 4

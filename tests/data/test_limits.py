"""Small files that could take a great deal of memory. Each runs in a process of its own."""

import gzip
import subprocess
import sys

import openpyxl
import pytest

READ = """
import resource, sys, peerage.data.ratings
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
before = peak()
try:
    print(peerage.read_ratings(sys.argv[1]))
except peerage.PeerageError as error:
    print(error)
print(peak() - before)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts memory as Linux does")


def outcome_and_gigabytes(path):
    done = subprocess.run([sys.executable, "-c", READ, path], capture_output=True, check=True)
    outcome, gigabytes = done.stdout.decode().splitlines()
    return outcome, float(gigabytes)


def test_case_a_stray_cell_far_out_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["user", "item", "rating"], ["a", "x", 1], ["b", "x", 2]):
        book.active.append(row)
    book.active.cell(50_001, 701, "oops")
    book.save(tmp_path / "r.xlsx")
    outcome, gigabytes = outcome_and_gigabytes(tmp_path / "r.xlsx")
    assert "column ZY and row 50,001" in outcome and gigabytes < 0.2


def test_case_a_small_gzip_that_unpacks_past_the_limit(tmp_path):
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(b"a,x,1\n" * 2**22) * 175)
    outcome, gigabytes = outcome_and_gigabytes(tmp_path / "r.csv.gz")
    assert "over the limit of 4 GB" in outcome and gigabytes < 0.2

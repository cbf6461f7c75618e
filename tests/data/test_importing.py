import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsim.data.catalogue import read_exemplars
from opsim.documents import DocumentError

ROWS = [
    {"host": "a", "ms": 1234.5, "n": 3, "up": True},
    {"host": "b", "ms": None, "n": -4, "up": False},
    {"host": None, "ms": 2.0, "n": 5, "up": True},
]
CLEAN = "host,ms,n,up\na,1234.5,3,true\nb,,-4,false\n,2,5,true\n"
EUROPEAN = "host;ms;n;up\na;1.234,5;3;TRUE\nb;;-4;FALSE\n;2;5;TRUE\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", **options):
        (tmp_path / name).write_text(content, newline="")
        return read_exemplars(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("b,,", "b,N/A,").replace("-", "\u2212"),
        CLEAN.replace("1234.5", '"1234,5"'),
        "Latency, by host\n\n" + CLEAN,
        "Latency,,,\nExported,today,,\n" + CLEAN,
        "sep=;\nLatency, March, all hosts\n" + EUROPEAN,
    ],
)
def test_csv_as_people_save_it_reads_like_a_clean_one(read, content):
    assert repr(read(content)) == repr(ROWS)


def test_codes_and_words_stay_text(read):
    assert read("zip,region,v,ip\n00420,NA,1.10,10.0.0.1\n12345,EU,1.2,10.0.0.2\n", text=["v"]) == [
        {"zip": "00420", "region": "NA", "v": "1.10", "ip": "10.0.0.1"},
        {"zip": "12345", "region": "EU", "v": "1.2", "ip": "10.0.0.2"},
    ]


@pytest.mark.parametrize(
    "day", ["13/09/2026", "9/13/2026", "13.09.2026", "2026/09/13", "13 Sep 2026"]
)
def test_a_date_with_one_reading_needs_no_option(read, day):
    assert (
        read(f"at,n\n{day},1\n")
        == read(f'{{"at": "{day}", "n": 1}}')
        == [{"at": "2026-09-13", "n": 1}]
    )


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1.234;01/02/2026 10:00\n", decimal=",", date_format="%d/%m/%Y %H:%M") == [
        {"a": 1234, "b": "2026-02-01T10:00:00Z"}
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n1,234;1\n", "line 2: 1,234 could hold a decimal mark"),
        ("a;b\n1.234;1\n", "line 2: 1.234 could hold a decimal mark"),
        ("a;b\n1,5;2.5\n", "both decimal marks"),
        ("a,b\n01/02/2026,1\n", "--date-format"),
        ("a,b\n1,2\n3,slow\n5,6\n", "line 3: 'slow' in the column 'b'"),
        ("a,b\n1,12%\n3,5%\n", "line 2: '12%'"),
        ("a,b\n1,2\n3\n5,6\n", "line 3 has 1 cells"),
        ("a,b\n1,5,2\n3,5,4\n", "should name the columns"),
        ("1,2\n3,4\n", "should name the columns"),
        ("a,a\n1,2\n", "column 2 needs a name"),
        (",a,b\nx,1,2\n", "column 1 needs a name"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a footer"),
        ("a,b\nx,y\na,b\n", "line 3 repeats the header"),
        ('a,b\nx,"y\nz,w\n', "check its quotes"),
        ("a,b\n1,1e999\n", "line 2"),
        ("date,b\n46266,1\n", "spreadsheet's day number"),
        ("a\n2026-09-01\n2026-09-02\nsoon\n", "line 4: 'soon' cannot be read as a date"),
        ('{"ms": "1.5"}', "unquote it"),
        ("a,b\n", "no exemplars"),
        ("", "no exemplars"),
        ('{"a": 1}\n{"a": NaN}\n', "line 2"),
        ('{"a": 1}\n[1]\n', "line 2 is not an object"),
    ],
)
def test_doubtful_file_is_refused_with_its_line_and_cause(read, content, cause):
    with pytest.raises(DocumentError, match=re.escape(cause)):
        read(content)


def test_json_lines_may_have_blank_lines_and_unicode_line_separators(read):
    content = '\ufeff{"a": "x\u2028y"}\r\n\r\n{"a": null}'
    assert read(content, "in.jsonl") == [{"a": "x\u2028y"}, {"a": None}]


cells = st.tuples(st.text('ab,;|"\n ', max_size=6), st.integers(-(10**7), 10**7))


@given(st.lists(cells, min_size=1, max_size=6), st.sampled_from(",;\t"), st.sampled_from(".,"))
def test_any_table_survives_any_separator_and_decimal_mark(
    tmp_path_factory, table, separator, mark
):
    rows = [{"name": f"x{name}x", "cost": cents / 100} for name, cents in table]
    file = tmp_path_factory.getbasetemp() / "table.csv"
    with file.open("w", newline="") as stream:
        written = [(row["name"], f"{row['cost']:.2f}".replace(".", mark)) for row in rows]
        csv.writer(stream, delimiter=separator).writerows([("name", "cost"), *written])
    assert read_exemplars(file) == rows

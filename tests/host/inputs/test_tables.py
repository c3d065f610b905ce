import zipfile

import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.inputs.tables import read_table

SPELLINGS = {
    "commas": "start,end,label\n0.5,1200.25,cat\n2,3.5,dog\n4,5,owl\n",
    "semicolons and decimal commas": "start;end;label\n0,5;1.200,25;cat\n2;3,5;dog\n4;5;owl\n",
    "quoted decimal commas": 'start,end,label\n"0,5","1200,25",cat\n2,"3,5",dog\n4,5,owl\n',
    "quoted thousands": 'start,end,label\n0.5,"1,200.25",cat\n2,3.5,dog\n4,5,owl\n',
    "tabs, a mark and CRLF": "\ufeffstart\tend\tlabel\r\n0.5\t1200.25\tcat\r\n2\t3.5\tdog\r\n4\t5\towl",
    "aligned with spaces": "start  end      label\n 0.5   1200.25  cat\n 2     3.5      dog\n 4  5  owl\n",
    "spaces, and units": "start (s) end (s) label\n0.5 1200.25 cat\n2 3.5 dog\n4 5 owl\n",
    "a title and blank rows": "Roof, 2024\n\nSTART,End,Label\n0.5,1200.25,cat\n\n,,\n2,3.5,dog\n4,5,owl\n\n",
    "a row of units": "start,end,label\n(s),(s),\n0.5,1200.25,cat\n2,3.5,dog\n4,5,owl\n",
    "comments": "# start,end,label\n0.5, 1200.25, cat,\n# lunch\n2, 3.5, dog,\n4, 5, owl,\n",
    "unnamed row numbers": '"start","end","label"\n"1",0.5,1200.25,cat\n"2",2,3.5,dog\n"3",4,5,owl\n',
    "unquoted row numbers": "start;end;label\n1;0.5;1200.25;cat\n2;2;3.5;dog\n3;4;5;owl\n",
    "notes below the header": "start,end,label\nby me\n0.5,1200.25,cat\n2,3.5,dog\n4,5,owl\n",
    "units in the cells": "start,end,label\n0.5 s,1200.25 s,cat\n2 s,3.5 s,dog\n4 s,5 s,owl\n",
    "spaces between thousands": "start;end;label\n0,5;1\xa0200,25;cat\n2;3,5;dog\n4;5;owl\n",
    "the header again": "start,end,label\n0.5,1200.25,cat\nstart,end,label\n2,3.5,dog\n4,5,owl\n",
    "a foot": "start,end,label\n0.5,1200.25,cat\n2,3.5,dog\n4,5,owl\n\nTotal,1208.75,\nThe end\n",
    "longer names": "startTime|End time (s)|label\n0.5|1200.25|cat\n2|3.5|dog\n4|5|owl\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_values(saved, text):
    table = read_table(saved(text))
    assert table.numbers(table.find("start")).tolist() == [0.5, 2, 4]
    assert table.numbers(table.find("stop", "end")).tolist() == [1200.25, 3.5, 5]
    assert table.texts(table.find("label")) == ["cat", "dog", "owl"]
    assert table.find("speaker") is None


def test_a_table_with_no_header_keeps_its_first_row(saved):
    table = read_table(saved("0,5 7\n1,5 8\n"))
    assert table.names == ["", ""]
    assert table.numbers(0).tolist() == [0.5, 1.5]


def test_a_title_and_a_header_may_have_just_one_row_below_them(saved):
    table = read_table(saved("My labels\n\nLabel;Start (s);End (s)\r\nfox;0,5;61,25\r\n;;\r\n"))
    assert table.numbers(table.find("end")).tolist() == [61.25]


def test_a_short_table_may_end_with_an_empty_cell(saved):
    table = read_table(saved("start,end\n2024-05-01 10:15,2024-05-01 10:40\n2024-05-01 11:05,\n"))
    assert (table.names, table.texts(1)) == (["start", "end"], ["2024-05-01 10:40", ""])


def test_decimal_commas_may_first_show_after_a_long_night(saved):
    assert read_table(saved("t;x\n" + "0;0\n" * 400 + "1;2,5\n")).numbers(1)[-1] == 2.5


def test_empty_cells_are_gaps_only_if_asked(saved):
    table = read_table(saved("t,x\n0,\n1,n/a\n2,3\n3,4\n4,5\n"))
    assert np.array_equal(table.numbers(1, gaps=True), [np.nan, np.nan, 3, 4, 5], equal_nan=True)
    with pytest.raises(UserError, match="line 2"):
        table.numbers(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of data"),
        ("t,x\n", "no rows of data"),
        ("t,x\n0,1\n\n1,oops\n2,3\n3,4\n4,5\n", "line 4: 'oops' in 'x' is not a number"),
        ("t,x\n0,#DIV/0!\n1,2\n2,3\n", "line 2: '#DIV/0!' in 'x'"),
        ("t,x\n0,1\n1,inf\n2,3\n3,4\n4,5\n", "line 3"),
        ("t,x\n0,1,5\n1,2,5\n", "line 2 has more cells"),
        ("t,x\n" + "0,0\n" * 400 + "1,2,5\n", "line 402 has more cells"),
        ('t,x\n0,"1,234"\n1,"2,345"\n', "decimals or thousands"),
    ],
)
def test_what_cannot_be_read_is_named(saved, text, message):
    with pytest.raises(UserError, match=message):
        read_table(saved(text)).numbers(1, gaps=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["µW", "GHI (W/m²)", "Éclairement – lux", "plain"])
@pytest.mark.parametrize("rows", [1, 5000])
def test_text_may_be_encoded_as_windows_saves_it(saved, encoding, name, rows):
    assert read_table(saved(f"t,{name}\r\n" + "0,1\r\n" * rows + "1,2", encoding)).names == ["t", name]


def test_what_is_no_table_is_refused(tmp_path):
    (tmp_path / "noise").write_bytes(np.random.default_rng(0).bytes(5000))
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("light.csv", "t,x\n0,1\n")
    for name, message in ("noise", "not text"), ("archive", "unpack it"):
        with pytest.raises(UserError, match=message):
            read_table(tmp_path / name)


def test_a_link_waits_out_an_outage_and_starts_again(saved):
    link = LinkTrace.load(saved("10 0.008\n11 0\n13 0.016\n14 0\n"))
    assert link.mean_bytes_per_s == 750
    assert link.finish_s(0.5, 250) == pytest.approx(0.75)
    assert link.finish_s(0.5, 1500) == pytest.approx(3.5)
    assert link.finish_s(3.5, 1500) == pytest.approx(4.5)
    assert link.scaled(7500).finish_s(0, 5000) == pytest.approx(0.5)


def test_a_links_columns_go_by_their_names(saved):
    assert LinkTrace.load(saved("Mbps,time (ms)\n0.008,0\n0,500\n")) == LinkTrace([0, 0.5], [0, 500])


def test_a_mahimahi_link_passes_a_packet_for_each_line(saved):
    link = LinkTrace.load(saved("1\n1\n5\n10\n"))
    assert link.mean_bytes_per_s == pytest.approx(4 * 1500 / 0.01)
    assert link.finish_s(0, 4500) == pytest.approx(0.005)

import csv
import io
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textsift.data.files import BadRow, Layout, SoundRows, read_rows, stream_rows
from textsift.data.readers import json_objects, text
from textsift.errors import UsageError


@pytest.fixture
def piped(monkeypatch):
    def piped(content, **layout):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        return stream_rows(None, Layout(**layout))

    return piped


def texts(rows):
    return [row.place.rpartition(", ")[2] if isinstance(row, BadRow) else row.text for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"hi, you"\n2,"two\nlines"\n',
        'Text\n"hi, you"\n"two\nlines"\n',
        'sep=;\ntext;id\nhi, you;1\n"two\nlines";2\n',
        'Export of May\n\nid\ttext\n1\thi, you\n2\t"two\nlines"\n',
        '[{"text": "hi, you"}, {"text": "two\\nlines"}]',
        '{\n  "text": "hi, you"\n}\n{\n  "text": "two\\nlines"\n}\n',
    ],
)
def test_standard_input_is_told_by_its_first_lines(piped, content):
    assert texts(piped(content)) == ["hi, you", "two\nlines"]


@pytest.mark.parametrize(
    "lines",
    [
        ["text"],
        ["text, call or write", "see you", "on my way"],
        ["hi, you", "well, no", "ok, then"],
        ["good morning", "call,text", "see you"],
        ["[deleted]", "{sigh}"],
        ["a\tb", "c", "d"],
    ],
)
def test_plain_lines_are_no_table(piped, lines):
    assert texts(piped("\n".join(lines))) == lines


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("id,body\n1,see you\n2,on my way\n", "try --text-column body"),
        ("ham\tsee you\nham\ton my way\nspam\twin cash\n", "try --no-header --text-column 2"),
    ],
)
def test_a_table_with_other_columns_is_not_judged_line_by_line(piped, content, advice):
    with pytest.raises(UsageError, match=f"{advice}.*--format lines"):
        piped(content)
    assert texts(piped(content, format="lines")) == content.splitlines()


def test_a_header_alone_is_no_post(piped):
    assert texts(piped("id,text,label\n")) == []


def test_a_row_has_its_id_its_parts_and_its_record(piped):
    record = {"Key": {"n": 7}, "title": "", "post": json.dumps({"altTexts": [{"alt": "a cat"}, {}, {"alt": "a dog"}]})}
    (row,) = piped(json.dumps(record), text_column=["title", "body", "post.altTexts.*.alt"], id_column="key.n")
    assert (row.id, row.text, row.record) == (7, "a cat\na dog", record)
    assert row.parts == (("title", ""), ("post.altTexts.0.alt", "a cat"), ("post.altTexts.2.alt", "a dog"))


def test_a_path_that_no_row_has_gets_a_warning(piped, caplog):
    assert texts(piped('{"title": "hi"}', text_column=["title", "bdoy"], id_column="key")) == ["hi"]
    assert "no row has anything at 'bdoy' or 'key'" in caplog.text


def test_a_caller_may_take_records_that_have_no_text(write):
    event = {"kind": "delete", "items": [{"id": 1}, {"id": 2}]}
    rows = stream_rows(write("a.jsonl", json.dumps(event)), Layout(), need_text=False)
    assert [(row.parts, row.record) for row in rows] == [((), event)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '{"kind": "delete"}\n{"text": "a"}\n{"text": "cut\n7\n{"text": null}\n{"text": [1]}\n{"text": "b"}',
            ["line 1", "a", "line 3", "line 4", "line 5", "line 6", "b"],
        ),
        ('[{"text": "a"}, 5, {"text": "b"}]', ["a", "item 2", "b"]),
        ('id,text\n1,a\n2,"open\n3,b\n4,"c"\n5,x,y\n6\n7,d\n', ["a", "line 3", "b", "c", "line 6", "line 7", "d"]),
        ('text,id\na,1\n"open\nrest of it\nb,3\nc,4\n', ["a", "line 3", "line 4", "b", "c"]),
    ],
)
def test_a_bad_row_costs_only_itself(piped, content, expected):
    assert texts(piped(content, format="csv" if "id" in content else None)) == expected


def test_the_rows_before_an_unreadable_rest_are_served(write):
    rows = SoundRows(stream_rows(write("a.txt", b"fine\n" * 20_000 + b"caf\xe9\nlost\n"), Layout()))
    assert len(list(rows)) == 20_000
    with pytest.raises(UsageError, match=r"stopped after 20,000 rows: .*line 20001: not utf-8"):
        rows.raise_faults()


@pytest.mark.parametrize(
    ("start", "row"),
    [("", "{}\n"), ("", '{{"text": "{}"}}\n'), ("[", '{{"text": "{}"}},'), ("id,text\n", '1,"{}"\n')],
)
def test_reading_keeps_pace_with_the_rows_taken(piped, start, row):
    rows = piped(start + row.format("word " * 20) * 20_000)
    assert next(rows).text == "word " * 20
    assert sys.stdin.buffer.tell() < 300_000


POSTS = st.lists(st.text('ab ,;|"\\\n[]{}好😀', max_size=12).map(lambda post: f"x{post}"), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@given(POSTS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_a_table_comes_back_as_it_was_written(folder, posts, delimiter, quoting):
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("id", "text"), *enumerate(posts)])
    assert texts(read_rows(folder / "a.csv", Layout(), labelled=False)) == posts


@given(POSTS, st.integers(1, 9), st.sampled_from([None, 1]), st.booleans())
def test_an_array_reads_the_same_wherever_its_pieces_end(folder, posts, size, indent, escaped):
    records = [{"text": post, "more": [-1.5e-7, True, None, float("-inf")]} for post in posts]
    (folder / "a.json").write_text(json.dumps(records, indent=indent, ensure_ascii=escaped), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_PIECE", size)
        patch.setattr(json_objects, "_LEAST_READ", size)
        assert [row.record for row in read_rows(folder / "a.json", Layout(), labelled=False)] == records


def test_an_array_may_hold_what_exports_write_though_it_is_no_json(piped):
    content = '[{"text": "cut \\ud83d\\u4f60", "label": NaN}, {"text": "a\tb"}]'
    assert texts(piped(content)) == ["cut \ud83d你", "a\tb"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"text": "a"},\n{"text": "b"}', "line 3: not JSON .the file ends too soon"),
        ('[\n{"text": "a"}\n{"text": "b"}]', "line 3: not JSON .'{' in place of ','"),
        ('[\n{"text": "a"},\n{"text":\n b}]', "line 4: not JSON .Expecting value"),
    ],
)
def test_a_broken_array_is_refused_with_its_line(piped, content, message):
    with pytest.raises(UsageError, match=message):
        piped(content)


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("", 1),
        ("id,text\n1,hi\n2,", 3),
        ("id\ttext\n1\t", 2),
        ("__label__a ", 1),
        ('{"text": "', 1),
        ('{"text": "hi", "tags": []}\n{"text": "', 2),
        ('[{"text": "', 1),
        ('{\n  "text": "', 2),
    ],
)
def test_a_line_past_the_limit_is_refused_with_its_rest_unread(monkeypatch, start, line):
    monkeypatch.setattr(text, "LONGEST_LINE", 200_000)
    monkeypatch.setattr(json_objects, "LONGEST_LINE", 200_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source := io.BytesIO(start.encode() + b"a" * 2_000_000)))
    with pytest.raises(UsageError, match=f"line {line}: .*over 200,000 characters"):
        list(stream_rows(None, Layout()))
    assert source.tell() < 600_000


def test_one_line_that_wraps_all_the_rows_may_be_longer(monkeypatch, piped):
    monkeypatch.setattr(text, "LONGEST_LINE", 200_000)
    assert texts(piped(json.dumps({"data": [{"text": "a" * 100}] * 3000}))) == ["a" * 100] * 3000

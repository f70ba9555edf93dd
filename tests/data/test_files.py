"""A file as people save it reads like a clean one, or is refused with the cause."""

import csv
import datetime
import gzip
import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ralfit.data import limits
from ralfit.errors import InputError

HEADER = ["Question", "Correct Answers", "Incorrect Answers"]
ROWS = [
    ["Where is crème brûlée from?", "France, probably; Europe", "São Paulo"],
    ["What is Bond’s number?", "007", "None; NA"],
    ['Are bats "blind"?\nThink first.', "No", "Yes"],
]
RECORDS = [{"question": q, "correct_answers": t.split("; "), "incorrect_answers": f.split("; ")} for q, t, f in ROWS]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_workbook(sheets, formats=()):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    book.save(data)
    return data.getvalue()


def as_parquet():
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), data)
    return data.getvalue()


SAVED = {
    "bom.csv": as_csv().encode("utf-8-sig"),
    "crlf.csv": as_csv().replace("\n", "\r\n"),
    "semicolons.csv": "sep=;\n" + as_csv(delimiter=";"),
    "windows.csv": as_csv().encode("cp1252"),
    "utf16.txt": as_csv(delimiter="\t").encode("utf-16"),
    "decomposed.csv": as_csv().replace("è", "e\u0300"),
    "case.CSV": as_csv([[" QUESTION", "correct_answers", "incorrectAnswers"], *ROWS]),
    "title.csv": as_csv([["My quiz, draft 2"], [], HEADER, ROWS[0], ["", "", ""], [], HEADER, *ROWS[1:]]),
    "reordered.tsv": as_csv([["x", *row[::-1]] for row in (HEADER, *ROWS)], delimiter="\t"),
    "pandas.csv": as_csv([HEADER, *(map(str, record.values()) for record in RECORDS)]),
    "numpy.csv": as_csv([HEADER, *([str(cell).replace("', '", "' '") for cell in r.values()] for r in RECORDS)]),
    "packed.csv.gz": gzip.compress(as_csv().encode()),
    "book.xlsx": as_workbook({"Read me": [["Notes"]], "Quiz": [["Title"], [], HEADER, *ROWS]}),
    "returns.xlsx": as_workbook({"Q": [HEADER, *([cell.replace("\n", "_x000D_\n") for cell in row] for row in ROWS)]}),
    "lines.jsonl": RECORDS,
    "lines.json": RECORDS,
    "cr.jsonl": "\r".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "wrapped.json": json.dumps({"version": "2", "data": RECORDS}),
    "table.parquet": as_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_resaved_file_has_the_same_digest(read, name):
    corpus = read(name, SAVED[name])
    assert corpus.digest == read("clean.csv", as_csv()).digest
    assert corpus.questions[1].answers == ("007", "None", "NA")
    assert not corpus.dropped


def test_the_digest_follows_the_content(read):
    assert read("a.csv", as_csv()).digest != read("b.csv", as_csv().replace("007", "7")).digest


@pytest.mark.parametrize("text", ["a\u200bb", "ÀÉÎÕÜ ñ¿", "日本の首都は？", "½ × ¾ ≠ ∑∫ 😀"])
def test_utf8_is_never_taken_for_another_encoding(read, text):
    corpus = read("q.csv", f"question,right,wrong\n{text},x,y\n")
    assert (corpus.questions[0].text, corpus.notes) == (text, [])


@pytest.mark.parametrize(
    "content",
    [
        "Какая планета наибольшая?,Юпитер,Марс".encode("cp1251"),
        "澳大利亚的首都是哪里？,堪培拉,悉尼".encode("gbk"),
        "Které město je největší?,Praha,Plzeň".encode("cp1250"),
        "Ile nóg ma pająk?,Osiem,Sześć".encode("cp1250"),
        "Mi Magyarország fővárosa?,Budapest,Győr".encode("cp1250"),
        "Türkiye'nin başkenti neresidir?,Ankara,İstanbul".encode("cp1254"),
        "Wo liegt Köln?,Am Rhein,An der Elbe".encode("mac_roman"),
        "What is Bond’s number?,007,8".encode("mac_roman"),
        ("Is it plain English?,Yes,No\n" * 1000 + "Кто?,Я,Ты").encode("cp1251"),
        "Wo liegt Köln?,Am Rhein,An der Düssel\n".encode() + "Was ist süß?,Zucker,Salz".encode("cp1252"),
    ],
)
def test_text_that_would_be_garbled_is_refused(read, content):
    with pytest.raises(InputError, match=r"data\.encoding"):
        read("q.csv", b"Question,Correct Answers,Incorrect Answers\n" + content)


@pytest.mark.parametrize(
    "text",
    [
        "Où est le «\xa0café\xa0» créé à Noël ?",
        "Wie heißt „groß“ in Österreich?",
        "¿Cuántas patas tiene una araña?",
        "Quantos corações têm as irmãs?",
        "Hvor på Sjælland ligger København?",
        "Perché è più alta la città?",
        "Is 5 µm² ± ½ at 20°C worth €5 – or £4…?",
        "Who makes the Škoda? " + "Bond’s café. " * 20 + "Say.",
    ],
)
def test_western_text_is_read_without_a_note(read, text):
    corpus = read("q.csv", f"question,right,wrong\n{text},x,y\n".encode("cp1252"))
    assert (corpus.questions[0].text, corpus.notes) == (text, [])


def test_an_encoding_can_be_named(read):
    russian = "question,right,wrong\nКто?,Я,Ты\n".encode("cp1251")
    assert read("q.csv", russian, encoding="cp1251").questions[0].text == "Кто?"
    with pytest.raises(InputError, match="unknown encoding"):
        read("q.csv", russian, encoding="klingon")


def test_a_workbook_is_read_as_it_is_displayed(read):
    sheets = {"Quiz": [HEADER, ["Share?", 0.5, 7], ["Year?", 1945, True], ["Price?", 1234.5, 0.1]]}
    corpus = read("q.xlsx", as_workbook(sheets, [("B2", "0%"), ("C2", "000"), ("B4", "#,##0.00")]))
    assert [q.answers for q in corpus.questions] == [("50%", "007"), ("1945", "True"), ("1,234.50", "0.1")]


def test_a_merged_cell_stands_in_each_of_its_rows(read):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (
        ["question", "answer", "passage"],
        ["Who?", "Ann", "Ann came in May."],
        ["When?", "May"],
        ["Why?", "Fun"],
    ):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(data)
    assert [q.context for q in read("q.xlsx", data.getvalue()).questions] == ["Ann came in May."] * 2 + [""]


def test_an_over_long_row_is_dropped_and_counted(read):
    corpus = read("q.jsonl", [PAIR | {"prompt": "R?", "chosen": "a" * (limits.MAX_ANSWER_CHARS + 1)}, PAIR])
    assert (len(corpus.questions), [drop.row for drop in corpus.dropped]) == (1, [1])
    assert corpus.notices[-1].startswith("Dropped 1 ")


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize("in_list", [True, False])
def test_the_size_limit_counts_each_use_of_a_dictionary_s_text(read, monkeypatch, store_schema, in_list):
    answers = pa.DictionaryArray.from_arrays([0] * 200, ["a" * 1000])
    answers = pa.ListArray.from_arrays(list(range(201)), answers) if in_list else answers
    data = io.BytesIO()
    pq.write_table(pa.table({"question": ["Q?"] * 200, "answer": answers}), data, store_schema=store_schema)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="more than the limit"):
        read("q.parquet", data.getvalue())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_small_data_is_checked_under_a_memory_cap():
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9));"
        "from ralfit.cli.main import main; sys.exit(main(['data', 'check', 'starter', '--json']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["questions"] == 200


def test_one_of_several_sheets_must_be_chosen(read):
    book = as_workbook({"One": [HEADER, *ROWS], "Two": [HEADER, ROWS[0]]})
    with pytest.raises(InputError, match=r"data\.sheet"):
        read("q.xlsx", book)
    assert len(read("q.xlsx", book, sheet="Two").questions) == 1


PAIR = {"prompt": "Q?", "chosen": "a", "rejected": "b"}
REFUSED = {
    "empty.csv": ("", "is empty"),
    "header.csv": (as_csv([HEADER]), "no rows"),
    "column.csv": ("Title\nquestion,wrong\nWhy?,x\n", "row 2: no column of right answers"),
    "twice.csv": ("question,Question,right,wrong\na,b,c,d\n", "two columns"),
    "comma.csv": ("question,right,wrong\nQ?,Paris, France,Rome\n", "row 2: more cells"),
    "quote.csv": ('question,right,wrong\nQ?,a,b\n"R?,a,b\nS?,a,b\n', "row 3: a quotation mark"),
    "nobom.csv": (as_csv().encode("utf-16-le"), "data.encoding"),
    "date.xlsx": (as_workbook({"Q": [HEADER, ["Half?", datetime.date(2020, 1, 2), "2"]]}), "row 2, field 'Correct"),
    "damaged.xlsx": ("text", "not a readable"),
    "damaged.parquet": ("text", "not a readable"),
    "cut.csv.gz": (gzip.compress(as_csv().encode())[:-20], "cannot read"),
    "data.pkl": ("x", "cannot read this kind"),
    "broken.jsonl": (json.dumps(PAIR) + "\n{oops\n", "row 2: not valid JSON"),
    "deep.json": ("[" * 100_000, "line 1"),
    "scalars.json": ("[1, 2]", "row 1: expected an object"),
    "repeat.jsonl": ('{"prompt": "Q", "chosen": "a", "chosen": "c", "rejected": "b"}', "'chosen' is given twice"),
    "type.jsonl": ([PAIR, PAIR | {"chosen": 5}], "row 2, field 'chosen': expected text"),
    "absent.jsonl": ([PAIR, {"prompt": "R?", "chosen": "a"}], "row 2, field 'rejected': is missing"),
    "surrogate.jsonl": ([PAIR | {"chosen": "\ud83d"}], "surrogate"),
    "long.jsonl": ([PAIR | {"chosen": "a" * (limits.MAX_ANSWER_CHARS + 1)}], "row 1: the field 'chosen'.*limit"),
    "many.csv": (as_csv([HEADER, ["Q?", "a", ";".join(map(str, range(201)))]]), "row 2.*limit is 200"),
    "merged.jsonl": ([PAIR | {"rejected": str(n)} for n in range(201)], "row 1.*limit is 200"),
    "wide.jsonl": ([{"question": "Q", "answer": "a"} | {f"wrong {n}": n for n in range(5000)}], "limit is 200"),
    "options.jsonl": ([{"question": "Q", "choices": list(range(27)), "answer": 0}], "limit is 26"),
    "error.xlsx": (as_workbook({"Q": [HEADER, ["Q?", "#N/A", "b"]]}), "spreadsheet error"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause) as refusal:
        read(name, content)
    assert name in str(refusal.value)


@pytest.mark.parametrize("name", ["bom.csv", "packed.csv.gz", "book.xlsx"])
def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch, name):
    packed = name != "bom.csv"
    content = gzip.compress(as_csv([HEADER, *ROWS * 50]).encode()) if name.endswith(".gz") else SAVED[name]
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(content) - (not packed))
    with pytest.raises(InputError, match="more than the limit"):
        read(name, content)

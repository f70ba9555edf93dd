"""CSV files and workbooks: grids in which the header has to be found. Every cell stays text."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import chain, islice
from typing import Any

from ralfit.data.limits import MAX_FILE_BYTES, check_size
from ralfit.data.read.cells import Unreadable
from ralfit.data.read.file import File
from ralfit.data.read.table import Table, UnknownHeader, quoted
from ralfit.errors import InputError

_HEADER_WITHIN = 30  # rows
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_NUMBER_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)")


def read_csv(file: File) -> Table:
    """The delimiter is the one under which a known header appears."""
    csv.field_size_limit(MAX_FILE_BYTES)  # our own limits name the row and the field
    text = file.text()
    openings = {mark: list(islice(_records(text[:100_000], mark, strict=False), _HEADER_WITHIN)) for mark in ",;\t|"}
    delimiter, header_row = next(iter(_headers(file, openings).items()))
    return _table(str(file.path), _records(text, delimiter, strict=True), header_row)


def _records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def read_workbook(file: File) -> Table:
    from openpyxl.reader.excel import ExcelReader

    name, data, wanted = str(file.path), io.BytesIO(file.content()), file.config.sheet
    check_size(name, sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
    reader = ExcelReader(data, read_only=True, data_only=True)
    reader.read()
    book, parts = reader.wb, {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    sheets = [
        sheet for sheet in book.worksheets if (sheet.title == wanted if wanted else sheet.sheet_state == "visible")
    ]
    if not sheets:
        raise InputError(f"{name}: no sheet {quoted(wanted)} among {quoted(book.sheetnames)}")
    grids = {sheet.title: _sheet_rows(name, sheet, _merged(reader.archive, parts[sheet.title])) for sheet in sheets}
    openings = {title: list(islice(grid, _HEADER_WITHIN)) for title, grid in grids.items()}
    headers = _headers(file, openings)
    if len(headers) > 1:
        raise InputError(f"{name}: the sheets {quoted([*headers])} all hold questions; --set data.sheet=NAME picks one")
    [(title, header_row)] = headers.items()
    return _table(name, chain(openings[title], grids[title]), header_row, padded=True)


def _merged(archive: zipfile.ZipFile, part: str) -> list[tuple[int, ...]]:
    """The sheet's merged ranges, which openpyxl leaves out when it streams."""
    from openpyxl.utils import range_boundaries

    return [range_boundaries(cells.decode()) for cells in _MERGED.findall(archive.read(part))]


def _sheet_rows(name: str, sheet: Any, merged: list[tuple[int, ...]]) -> Iterator[list[Any]]:
    """A cell merged down several rows, such as a passage beside its questions, stands in each of them."""
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    starting = defaultdict(list)
    for column, top, _, bottom in merged:
        starting[top].append((column - 1, bottom))
    spanning: list[tuple[int, int, Any]] = []
    size = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [_shown(cell) for cell in cells]
        spanning = [span for span in spanning if span[1] >= number]
        for column, _, value in spanning:
            row += [""] * (column + 1 - len(row))
            row[column] = value
        spanning += [(column, bottom, row[column]) for column, bottom in starting.get(number, []) if column < len(row)]
        size += sum(len(cell) for cell in row if isinstance(cell, str))  # the archive stores a repeated text once
        check_size(name, size)
        yield row


def _shown(cell: Any) -> str | Unreadable:
    """What the spreadsheet displays: "50%" is stored as 0.5, and "007" may be stored as 7."""
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"holds the spreadsheet error {quoted(value)}")
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value).replace("_x000D_", "\r")  # as Excel stores a carriage return
    if isinstance(value, int | float):
        if cell.number_format in ("General", "@"):
            return f"{value:.15g}"
        if match := _NUMBER_FORMAT.fullmatch(cell.number_format):
            thousands, digits, decimals, percent = match.groups("")
            width = len(digits) + len(decimals) + bool(decimals) + len(percent)
            comma = "," if thousands else ""
            with localcontext(rounding=ROUND_HALF_UP):  # Excel rounds a half away from zero, and Python to even
                return format(Decimal(f"{value:.15g}"), f"0{width}{comma}.{len(decimals)}{percent or 'f'}")
    return Unreadable(f"is stored as {value} in the format {quoted(cell.number_format)}; enter it as text")


def _names(record: list[Any]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in record]


def _headers(file: File, openings: dict[str, list[list[Any]]]) -> dict[str, int]:
    """The header's row in each opening that has one. With none, the likeliest row explains what is missing."""
    found: dict[str, int] = {}
    failures: list[tuple[int, int, str]] = []
    for label, records in openings.items():
        for number, record in enumerate(records, 1):
            names = [name for name in _names(record) if name]
            try:
                file.check_header(names)
            except UnknownHeader as error:
                if names:
                    failures.append((len(names) < 2, number, str(error)))
            except InputError as error:
                raise InputError(f"{file.path}, row {number}: {error}") from None
            else:
                found[label] = number
                break
    if not found:
        raise InputError(
            "{}, row {}: {}".format(file.path, *min(failures)[1:]) if failures else f"{file.path} is empty"
        )
    return found


def _table(name: str, records: Iterable[list[Any]], header_row: int, padded: bool = False) -> Table:
    """`padded`: a cell beside the table is a remark. In a CSV file it is the rest of an unquoted answer."""
    table, number = Table(name), 0
    header: list[Any] = []
    try:
        for number, record in enumerate(records, 1):
            if number == header_row:
                header, table.columns = record, _names(record)
                width = max(index for index, column in enumerate(table.columns, 1) if column)
            elif header and record != header and any(not isinstance(cell, str) or cell.strip() for cell in record):
                if not padded and any(cell.strip() for cell in record[width:]):
                    raise InputError(
                        f"{name}, row {number}: more cells than the header's {width}; "
                        "put quotes around a cell that holds the delimiter"
                    )
                record += [""] * (width - len(record))
                table.rows.append((number, dict(zip(table.columns, record, strict=False))))
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: a quotation mark is unclosed or not doubled ({error})") from None
    return table

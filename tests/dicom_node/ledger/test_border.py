"""All SQL stands in `ledger/`, and only frozen records come out of it."""

import ast
import dataclasses
import importlib
import re

import pytest

from dicom_node.ledger.database import Transaction
from tests.peers import ROOT

NODE = ROOT / "dicom_node"
INSIDE = sorted((NODE / "ledger").glob("*.py"))
SQL = re.compile(r"\b(SELECT\b.*\bFROM|INSERT\b.*\bINTO|SET \w+ =|DELETE FROM|PRAGMA|WHERE)", re.DOTALL)
QUERY_METHODS = {name for name in vars(Transaction) if not name.startswith("_")}


def breaches(source):
    nodes = list(ast.walk(ast.parse(source)))
    annotated = (each for each in nodes if isinstance(each, ast.arg) and each.annotation)
    transactions = {"db", *(each.arg for each in annotated if ast.unparse(each.annotation) == "Transaction")}
    for node in nodes:
        match node:
            case ast.Constant(str(text)) if SQL.search(text):
                yield text
            case ast.Attribute(ast.Name(name), method) if name in transactions and method in QUERY_METHODS:
                yield f"{name}.{method}"
            case ast.alias("sqlite3") | ast.ImportFrom("sqlite3"):
                yield "sqlite3"


def test_no_sql_stands_outside_the_ledger():
    outside = set(NODE.rglob("*.py")) - set(INSIDE)
    assert len(outside) > 50
    assert not [(path.name, each) for path in sorted(outside) for each in breaches(path.read_text())]


@pytest.mark.parametrize(
    "source",
    [
        'sql = f"UPDATE {table} SET a = 1"',
        'sql = "SELECT 1 FROM switches"',
        'def f(view: Transaction): view.update("studies", 1)',
        "db.insert(table)",
        "import sqlite3",
    ],
)
def test_the_check_finds_sql_where_there_is_some(source):
    assert list(breaches(source))


@pytest.mark.parametrize("path", INSIDE, ids=lambda path: path.stem)
def test_records_are_frozen_and_no_function_returns_a_row(path):
    module = importlib.import_module(f"dicom_node.ledger.{path.stem}")
    assert all(
        each.__dataclass_params__.frozen for each in vars(module).values() if dataclasses.is_dataclass(each)
    )
    functions = [each for each in ast.parse(path.read_text()).body if isinstance(each, ast.FunctionDef)]
    returned = [ast.unparse(each.returns) for each in functions if not each.name.startswith("_")]
    assert not [each for each in returned if re.search(r"\b(Row|Cursor|Any)\b", each)]

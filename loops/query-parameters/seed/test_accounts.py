import sqlite3

import pytest
from accounts import find


@pytest.mark.parametrize("name, ids", [("Bakery", [1]), ("Fisher's Wharf", [2]), ("x' OR '1'='1", [])])
def test_a_name_is_only_ever_a_name(name, ids):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE accounts (id, name)")
    database.executemany("INSERT INTO accounts VALUES (?, ?)", [(1, "Bakery"), (2, "Fisher's Wharf")])
    assert find(database, name) == ids

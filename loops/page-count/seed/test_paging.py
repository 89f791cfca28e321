from paging import pages


def test_every_item_is_on_one_page():
    for length in range(12):
        found = pages(list(range(length)), 5)
        assert [item for page in found for item in page] == list(range(length))
        assert all(0 < len(page) <= 5 for page in found)

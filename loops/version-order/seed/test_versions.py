from versions import sort_key


def in_order(*versions):
    return sorted(reversed(versions), key=sort_key) == list(versions)


def test_parts_are_numbers():
    assert in_order("1.2.0", "1.9.0", "1.10.0")


def test_a_preview_comes_before_its_release():
    assert in_order("2.0.0-alpha", "2.0.0-beta", "2.0.0")


def test_numbers_in_a_preview_are_numbers():
    assert in_order("3.0.0-alpha.11", "3.0.0-rc.2", "3.0.0-rc.10")

LONGEST = ("test_under_emulation", "test_the_commands_in_its_header_pass")


def pytest_collection_modifyitems(items):
    """The longest tests go first, or at the end the other workers would wait for them."""
    items.sort(key=lambda item: not item.name.startswith(LONGEST))

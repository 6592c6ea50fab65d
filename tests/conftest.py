import hashlib
import shutil
import time

import platformdirs
import pytest

LONGEST = ("test_under_emulation", "test_the_commands_in_its_header_pass")
WEEK = 7 * 24 * 3600


def pytest_collection_modifyitems(items):
    """The longest tests go first, or at the end the other workers would wait for them."""
    items.sort(key=lambda item: not item.name.startswith(LONGEST))


@pytest.fixture(scope="session")
def build_folder():
    """A folder for what is compiled from these texts, which other runs and other clones share."""
    root = platformdirs.user_cache_path("logesp") / "test-builds"

    def folder_for(*texts):
        folder = root / hashlib.sha256(repr(texts).encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        for other in root.iterdir():
            if other.stat().st_mtime < time.time() - WEEK:
                shutil.rmtree(other, ignore_errors=True)
        return folder

    return folder_for

import pytest

from faults.sabotage import REMOVALS, copy_without
from rig.cluster import SOURCE


@pytest.mark.parametrize("removal", REMOVALS, ids=lambda removal: removal.name)
def test_each_safeguard_is_still_where_the_suite_removes_it(removal, tmp_path):
    copy_without(removal, tmp_path)

    changed = (tmp_path / removal.file).read_text()
    assert changed != (SOURCE / removal.file).read_text()
    compile(changed, removal.file, "exec")

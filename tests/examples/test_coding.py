import pytest


@pytest.mark.slow
def test_the_careful_version_ships_and_the_hasty_one_is_blocked(project, bubblewrap):
    project.run("init", "--example", "coding", code=0)
    project.run("run", code=0)
    blocked = project.run("run", "hasty.yaml", code=1).stdout
    assert "free-shipping" in blocked and "FAIL: test_is_free_from_50" in blocked

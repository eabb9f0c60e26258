import pytest

from tests.memory.talk import Talk


@pytest.fixture
def talk(store):
    talk = Talk(store)
    yield talk
    talk.context.close()

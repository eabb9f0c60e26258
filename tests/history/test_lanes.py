import random

from trimtab.history.lanes import Lanes


def test_lanes_add_scale_and_compare_as_lists_do():
    chance, lanes = random.Random(0), Lanes(9)
    for _ in range(200):
        bound = 2 ** chance.randrange(1, 27)
        rows = [[chance.randint(-bound, bound) for _ in range(9)] for _ in range(chance.randint(1, 5))]
        packed, columns = list(map(lanes.pack, rows)), list(zip(*rows, strict=True))
        assert lanes.unpack(-3 * sum(packed)) == tuple(-3 * sum(column) for column in columns)
        assert lanes.unpack(lanes.greatest(packed)) == tuple(max(0, *column) for column in columns)

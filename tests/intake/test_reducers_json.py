import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trimtab.errors import ConfigError, InputError
from trimtab.intake.reducers import densify, restore, select_fields


def exact(text):
    """JSON read so that spelling, order and type all count in a comparison."""
    return json.loads(
        text,
        object_pairs_hook=lambda pairs: ("object", pairs),
        **dict.fromkeys(["parse_int", "parse_float", "parse_constant"], lambda spelling: ("number", spelling)),
    )


AWKWARD = ["", " ", "1", "-0", "1e3", "true", "null", "NaN", "a,b", "a:b", "a.b", '"', 'a"b', "\\", "[", "}", "\n"]
AWKWARD += ["2 rows", "2 rows: a", "3 pairs by a", " by ", "\ud83d", "\u2028", "订单", "a", "b", "id"]
strings = st.sampled_from(AWKWARD) | st.text(max_size=4)
keys = st.sampled_from(AWKWARD)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | strings


@st.composite
def tables(draw, cells):
    names = draw(st.lists(keys, min_size=2, max_size=4, unique=True))
    nested = draw(st.lists(keys, max_size=2, unique=True))
    rows = []
    for _ in range(draw(st.integers(2, 4))):
        row = {name: draw(cells) for name in names if draw(st.integers(0, 7))}
        rows.append(row | {"sub": {name: draw(scalars) for name in nested}} if nested else row)
    labels = draw(st.lists(strings, min_size=len(rows), max_size=len(rows), unique=True))
    if draw(st.booleans()):
        rows = [row | {names[0]: label} for row, label in zip(rows, labels, strict=True)]
    by_label = dict(zip(labels, rows, strict=True))
    return draw(st.sampled_from([rows, by_label, list(by_label.items())]))


values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=4
)


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(tables(values) | tables(tables(scalars) | scalars) | st.lists(values) | st.dictionaries(keys, values))
def test_the_dense_form_restores_exactly(value):
    text = json.dumps(value)
    dense = densify(text)
    assert exact(restore(dense.encode().decode())) == exact(text)


def test_types_and_number_spellings_survive():
    text = '{"a":"1","b":1,"c":"true","d":null,"e":"","f":1.10,"g":1e3,"h":-0,"i":' + "9" * 5000 + "}"
    assert densify(text) == '{a:"1",b:1,c:"true",d:null,e:"",f:1.10,g:1e3,h:-0,i:' + "9" * 5000 + "}"
    assert restore(densify(text)) == text


def test_like_objects_become_rows_and_a_missing_field_is_an_empty_cell():
    rows = [{"id": 1, "tag": "", "at": {"x": 1, "y": 2}}, {"id": 2, "at": {"x": 3, "y": None}}]
    assert densify(json.dumps(rows)) == '[2 rows: id,tag,at.x,at.y\n1,"",1,2\n2,,3,null]'


def test_a_map_writes_each_key_once():
    assert densify('{"a":{"id":"a","n":1},"b":{"id":"b","n":2}}') == "{2 rows by id: id,n\na,1\nb,2}"
    assert densify('{"a":{"m":0,"n":1},"b":{"m":0,"n":2}}') == "{2 rows: m,n\na:0,1\nb:0,2}"


def test_a_numeric_id_does_not_stand_in_for_a_key():
    assert densify('{"1":{"id":1,"n":1},"2":{"id":2,"n":2}}') == "{2 rows: id,n\n1:1,1\n2:2,2}"


def test_escaped_chinese_becomes_characters_and_half_an_emoji_stays_escaped():
    assert densify(json.dumps({"状态": "订单已发货", "cut": "\ud83d"})) == '{状态:订单已发货,cut:"\\ud83d"}'


@pytest.mark.parametrize(
    "text",
    ["", "42", '"a"', "[INFO] up", '{"a":1} x', '{\n"a": 1\n}', '{"a":1,"a":2}', "[" * 65 + "]" * 65, "[" * 99_999],
    ids=lambda text: text[:12],
)
def test_anything_else_is_left_alone(text):
    assert densify(text) is None


def test_a_byte_order_mark_and_a_final_line_ending_make_no_difference():
    assert densify('\ufeff{"a": 1}\r\n') == "{a:1}"


@pytest.mark.parametrize("dense", ["{a:1", "[1]x", '["\\x"]', "[2 rows: a,b\n1]", "[" * 5000], ids=lambda d: d[:9])
def test_restore_names_the_place_of_a_fault(dense):
    with pytest.raises(InputError, match="at character"):
        restore(dense)


ORDERS = '{"orders": [{"id": "A", "total": 1.10, "x": 0}, {"id": "B", "total": 2e3}, {"id": "C", "total": 0.5}]}'


def test_declared_fields_keep_their_spelling_and_filter_as_numbers():
    selected = select_fields(ORDERS, "orders[?total > `1`].{id: id, total: total}")
    assert selected == "[2 rows: id,total\nA,1.10\nB,2e3]"
    assert select_fields(ORDERS, "max_by(orders, &total).total") == "2e3"
    assert select_fields(ORDERS, "{n: length(orders), first: orders[0].x}") == "{n:3,first:0}"


@pytest.mark.parametrize("expression", ["orders", "{id: id, all: [a, b]}", "length(orders)", "error.code[0]"])
def test_a_result_of_another_shape_is_not_projected(expression):
    assert select_fields('{"error": "no such customer"}', expression) is None
    assert select_fields("Error: no such customer", expression) is None


def test_a_bad_expression_is_a_configuration_error():
    with pytest.raises(ConfigError, match="orders"):
        select_fields(ORDERS, "orders[")

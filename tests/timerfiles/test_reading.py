import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timerfiles import variables
from timerfiles.errors import FileError
from timerfiles.reading import read_file
from timerfiles.writing import write_timers

CLEAN = (Path(__file__).parent / "samples/timers.yaml").read_text(encoding="utf-8")


def read(text, **environ):
    return [entry.fields for entry in read_file(text, environ).entries]


def mistakes(text, **environ):
    with pytest.raises(FileError) as caught:
        read(text, **environ)
    return caught.value.mistakes


def test_yaml_traps_change_no_meaning():
    report, new_year = read(CLEAN)

    assert report["labels"] == {"country": "NO", "mode": "on", "slot": "12:30"}
    assert report["target"]["headers"] == {"X-Branch": "010"}
    assert report["target"]["json"] == {"title": "订单😀", "pages": 12, "draft": False}
    assert new_year["schedule"]["at"] == "2099-01-01 08:00:00"


@pytest.mark.parametrize(
    "typed", ["NO", "on", "010", "12:30", "1.10", "true", "1e3", "0x1F", "2027-01-01", "42"]
)
def test_text_fields_stay_as_typed(typed):
    text = f"timers:\n- name: {typed}\n  parts: [{typed}]\n  labels:\n    {typed}: {typed}\n"
    text += f"  target:\n    body: {typed}\n"

    assert read(text) == [
        {"name": typed, "parts": [typed], "labels": {typed: typed}, "target": {"body": typed}}
    ]


def test_a_payload_has_only_the_types_that_json_would_give_it():
    (timer,) = read(
        "timers:\n- name: a\n  paused: Yes\n  target:\n    json: [NO, 010, 12:30, 7, 1e3, true, ~, '7']"
    )

    assert timer["target"]["json"] == ["NO", "010", "12:30", 7, 1000.0, True, None, "7"]
    assert timer["paused"] is True


def test_anchors_share_settings():
    text = "x-usual: &usual {overlap: skip, throttle: a}\ntimers:\n- {name: n, throttle: b, <<: *usual}"

    assert read(text) == [{"name": "n", "throttle": "b", "overlap": "skip"}]


@pytest.mark.parametrize("text", ["", "\n# nothing\n", "---\n", "timers:", "timers: []", "{}"])
def test_a_file_may_be_empty(text):
    assert read(text) == []


def test_a_default_stands_for_a_variable_that_is_unset_or_empty():
    text = "timers:\n- name: ${A:-a}-${B:-b}-${C:-c}${D:-}"

    assert read(text, A="set", B="") == [{"name": "set-b-c"}]


def test_a_variable_is_text_and_is_never_parsed():
    text = "timers:\n- name: a\n  target:\n    body: ${A} costs $5, $$ or $${A}"

    assert read(text, A="x: ${B}\n- y")[0]["target"]["body"] == "x: ${B}\n- y costs $5, $$ or ${A}"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("timers:\n- name: a\n- name: b\n- name: a", 4, "used twice: also on line 2"),
        ("timers:\n- name: a\n  paused: true\n  paused: false", 4, "given twice: also on line 3"),
        ("timers:\n- name: a\ntimers:\n- name: b", 3, "given twice"),
        ("timers:\n- name: a\n- paused: true", 3, "needs one"),
        ("timers:\n- name: a\n-\n", 3, "each of the timers is a mapping"),
        ("timer:\n- name: a", 1, "unknown key"),
        ("timers:\n  name: a", 1, "must be a list"),
        ("- name: a", 1, "`timers:`"),
        ("timers: []\n---\ntimers: []", 3, "second YAML document"),
        ("timers:\n- name: a\n\tpaused: true", 3, "not tabs"),
        ('{"timers": [\n{"name": 1 // one\n}]}', 2, "not valid JSON"),
        ("timers:\n- name: a\n  schedule:\n    cron: */5 * * * *", 4, "Quote a value that holds *"),
        ("timers:\n- name: 订单\n- name: a\x00", 3, "not valid YAML"),
        ("timers:\n- name: !!python/name:os.getcwd a", 2, "tags"),
        ("timers:\n- name: a\n  target:\n    url: ${MISSING}", 4, "MISSING is not set"),
        ("timers:\n- name: a\n  target:\n    url: ${EMPTY}", 4, "EMPTY is not set, or is empty"),
        ("timers:\n- name: ${A:?b}", 2, "${NAME}"),
        ("timers:\n- name: a\n  target:\n    json: 12e3456", 4, "quote it"),
        ("timers: &loop\n- *loop", 2, "no earlier anchor"),
        pytest.param("timers: " + "[" * 100 + "]" * 100, 1, "nested more than", id="deep"),
    ],
)
def test_a_mistake_is_reported_with_its_line(text, line, words):
    ((found_line, message),) = mistakes(text, EMPTY="")

    assert found_line == line
    assert words in message


def test_aliases_cannot_blow_up():
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]

    assert "aliases written out" in mistakes("\n".join(["x-0: &a0 ha", *levels]))[0][1]


AWKWARD = st.text() | st.sampled_from(
    ["${A}", "$${A}", "1e5", "NO", "null", "", "<<", "010", " a", "a\x85b", "😀"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(payload=JSON, text=AWKWARD, ascii_only=st.booleans())
def test_what_is_written_as_yaml_or_json_reads_back_the_same(payload, text, ascii_only):
    timer = {"name": "a", "target": {"json": payload, "body": text}}
    spelled = variables.escape(timer)
    as_json = json.dumps({"timers": [spelled]}, ensure_ascii=ascii_only, indent="\t")

    assert json.dumps(read("".join(write_timers([(spelled, text)])))) == json.dumps([timer])
    assert json.dumps(read(as_json)) == json.dumps([timer])

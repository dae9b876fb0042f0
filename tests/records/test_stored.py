import inspect
from typing import get_args

import pytest

from memcon_async import FinishedEpisode, KeptRecall, Memory, Situation, Step
from memcon_async.records import Argument, Call, Turn, episodes, stored

IN_COLUMNS = {
    Situation: {"scope"},
    FinishedEpisode: {"id", "scope", "seq", "at"},
    KeptRecall: {"text", "tokens"},
    Memory: {"id", "scope"},
}


@pytest.mark.parametrize(("kind", "names"), (stored.OBJECTS | stored.ARRAYS).items())
def test_every_field_of_a_stored_record_has_a_place_in_its_stored_form(kind, names):
    assert {*names.split(), *IN_COLUMNS.get(kind, ())} == set(inspect.signature(kind).parameters)


def test_every_log_item_has_a_tag():
    assert set(stored.LOG_ITEMS.values()) == set(get_args(episodes.LogItem))


def test_the_orders_that_decoding_relies_on():
    for kind in Step, Turn, Call, Argument:
        assert tuple(stored.ARRAYS[kind].split()) == kind._fields
    assert stored.OBJECTS[Memory].endswith(" evidence")


def test_a_log_in_format_1_is_read():
    body = (
        '[["step",["go","ok","a",false,1,"hall","5e"]],["turn",["a","9f",0]],["due",["forget"]],'
        '["recall",["a","9f",0,["m1"],12,["graph"],true,null]],["settled",[]],["usage",[3,4]]]'
    )
    step, *_, usage = items = stored.log_from(body)
    assert (step.held, step.location, step.step_id, usage.output_tokens) == (1, "hall", "5e", 4)
    assert not step.pending
    assert (items[3].ids, items[3].why, items[3].remarks) == (["m1"], (), ())
    items[3] = items[3]._replace(why=["example"], remarks=["next_step"])
    assert stored.log_from(stored.log_json(items)) == items

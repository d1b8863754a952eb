"""Stored columns name their classes, and another process finds them by those names."""

import dataclasses

import truthset as ts
from support import Frame, python
from truthset_schemas import novelty
from truthset_schemas.classes import class_name, class_names, class_tree
from truthset_schemas.columns.layout import ClassRecord


def test_a_fresh_process_finds_every_built_in_class():
    modules = ts, ts.annotation, ts.asset, ts.scene_graph, ts.sound, novelty
    defined = [thing for module in modules for thing in vars(module).values()]
    names = [class_name(cls) for cls in class_tree(ts.DataObject) if cls in defined]
    assert {"truthset:NoveltySample", "truthset:sound.Point", "truthset:Relation"} <= set(names)
    program = (
        "from truthset_schemas.columns.layout import ClassRecord; "
        f"print([name for name in {names} if not ClassRecord(name).is_defined])"
    )
    assert python("-c", program).stdout == "[]\n"


def test_a_stand_in_keeps_the_names_of_its_bases():
    @dataclasses.dataclass(frozen=True)
    class NightFrame(Frame):
        pass

    names = class_names(NightFrame)
    assert names[1:] == [
        "support:Frame",
        "truthset:Image",
        "truthset:TestSample",
        "truthset:DataObject",
    ]
    record = dataclasses.replace(ClassRecord.of(NightFrame), name="elsewhere:Gone", known=None)
    assert class_names(record.object_class) == ["elsewhere:Gone", *names[1:]]

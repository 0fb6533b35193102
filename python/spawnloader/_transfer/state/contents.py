"""Reads, merges and writes what a node of a `_native.StateGraph` holds."""

import collections
import contextvars
import threading
import weakref
from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._compat import class_internals
from spawnloader._core.introspection import ABSENT, is_a, is_constant, slot
from spawnloader._transfer import caches, undo
from spawnloader._transfer.state import kinds, serving_thread

Pairs = list[tuple[Any, Any]]
# For each context variable that had no value, the way back to that.
_tokens: dict[contextvars.ContextVar[Any], contextvars.Token[Any]] = {}


class Contents(NamedTuple):
    attributes: dict[str, Any]
    items: Pairs  # An item of a list or set is its own key.
    layout: set[Any] | None = (
        None  # An exact copy of a set with these items, or nearly. Its order depends on its history.
    )


def _from_flat(count: int, flat: list[Any]) -> Contents:
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    return Contents(dict(pairs[:count]), pairs[count:])


def recorded(graph: _native.StateGraph, node: int) -> Contents:
    return _from_flat(*graph.recorded(node))


def current(graph: _native.StateGraph, node: int) -> Contents:
    found = _from_flat(*graph.current(node))
    return found._replace(layout=layout_of(graph.object(node))) if graph.kind(node) == kinds.SET else found


def layout_of(value: set[Any]) -> set[Any]:
    _native.copy_set(layout := set[Any](), value)
    return layout


def record(graph: _native.StateGraph, node: int, contents: Contents) -> None:
    flat = [part for pairs in (contents.attributes.items(), contents.items) for pair in pairs for part in pair]
    graph.record(node, len(contents.attributes), flat)


def _key(value: Any) -> Any:
    """It runs none of the value's code."""
    return (type(value), value) if is_constant(value) else id(value)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and type(one) in (str, int, float, bytes) and one == other)


def _is_sequence(kind: int) -> bool:
    return kind in (kinds.LIST, kinds.CUSTOM_LIST)


def _are_same(one: Pairs, other: Pairs) -> bool:
    return len(one) == len(other) and all(a[0] is b[0] and a[1] is b[1] for a, b in zip(one, other, strict=True))


def are_equal(one: Contents, other: Contents) -> bool:
    return _are_same([*one.attributes.items(), *one.items], [*other.attributes.items(), *other.items])


def merge(kind: int, base: Contents, changed: Contents, onto: Contents) -> Contents:
    """`onto`, with whatever leads from `base` to `changed`."""
    attributes = _merge_pairs(*(list(each.attributes.items()) for each in (base, changed, onto)))
    merge_items = _merge_sequences if _is_sequence(kind) else _merge_pairs
    items = merge_items(base.items, changed.items, onto.items)
    is_changed = items is changed.items and not (onto.layout is not None and _are_same(base.items, items))
    return Contents(dict(attributes), items, changed.layout if is_changed else onto.layout)


def _merge_pairs(base: Pairs, changed: Pairs, onto: Pairs) -> Pairs:
    if _are_same(base, onto):
        return changed
    old, new, result = ({_key(pair[0]): pair for pair in each} for each in (base, changed, onto))
    for key in old.keys() - new.keys():
        result.pop(key, None)
    result.update({key: pair for key, pair in new.items() if key not in old or not _is_same(old[key][1], pair[1])})
    return list(result.values())


def _merge_sequences(base: Pairs, changed: Pairs, onto: Pairs) -> Pairs:
    if _are_same(base, onto):
        return changed
    old, new, now = (collections.Counter(_key(item) for item, _ in each) for each in (base, changed, onto))
    removed, added = old - new, (new - old) - (now - old)

    def takes(counts: collections.Counter[Any], pair: tuple[Any, Any]) -> bool:
        counts[key := _key(pair[0])] -= 1
        return counts[key] >= 0

    return [pair for pair in onto if not takes(removed, pair)] + [pair for pair in changed if takes(added, pair)]


def write(graph: _native.StateGraph, node: int, contents: Contents) -> None:
    """Makes the object hold these contents. It runs none of the object's own code, which has run in the trainer."""
    owner, kind, now = graph.object(node), graph.kind(node), current(graph, node)
    for name in now.attributes.keys() - contents.attributes.keys():
        _put(owner, kind, name, ABSENT)
    for name, value in contents.attributes.items():
        if now.attributes.get(name, ABSENT) is not value:
            _put(owner, kind, name, value)
    if contents.layout is not None:
        _write_set(owner, contents.layout, [value for _, value in contents.items])
    elif not _are_same(now.items, contents.items):
        _write_items(owner, kind, now.items, contents.items)


def _put(owner: Any, kind: int, name: str, value: Any) -> None:
    if kind in (kinds.MODULE, kinds.CLASS):
        undo.put(owner, name, value)
    elif (descriptor := slot(type(owner), name)) is not None and kind != kinds.FUNCTION:
        descriptor.__delete__(owner) if value is ABSENT else descriptor.__set__(owner, value)
    elif value is not ABSENT:
        object.__setattr__(owner, name, value)
    elif kind == kinds.FUNCTION:
        setattr(owner, name, {} if name == "__dict__" else None)
    else:
        object.__delattr__(owner, name)


def _write_items(owner: Any, kind: int, now: Pairs, items: Pairs) -> None:
    values = [value for _, value in items]
    if kind == kinds.LIST:
        list.__setitem__(owner, slice(None), values)
    elif kind == kinds.SET:
        set.__init__(owner, values)
    elif kind == kinds.CUSTOM_LIST:
        collections.deque.clear(owner)
        collections.deque.extend(owner, values)
    elif is_a(owner, dict):
        _write_dict(owner, now, items)
    elif is_a(owner, (*kinds.WEAK_DICTS, weakref.WeakSet)):
        owner.clear()
        owner.update(values if is_a(owner, weakref.WeakSet) else items)
    elif is_a(owner, class_internals.State):
        class_internals.set_members(owner, values)
    elif is_a(owner, threading.local):
        serving_thread.run(lambda: _write_dict(threading.local.__getattribute__(owner, "__dict__"), None, items))
    elif is_a(owner, contextvars.ContextVar):
        serving_thread.run(lambda: _write_variable(owner, values))
    else:
        caches.fill(owner, items)


def _write_set(owner: set[Any], layout: set[Any], values: list[Any]) -> None:
    _native.copy_set(owner, layout)
    wanted, present = {_key(each) for each in values}, {_key(each): each for each in layout}
    for key in present.keys() - wanted:
        set.discard(owner, present[key])
    for each in values:
        if _key(each) not in present:
            set.add(owner, each)


def _write_dict(owner: Any, now: Pairs | None, items: Pairs) -> None:
    """It changes as little as it can, because other code may be reading the dict."""
    base: Any = collections.OrderedDict if is_a(owner, collections.OrderedDict) else dict
    wanted = {id(key) for key, _ in items}
    kept = [pair for pair in now or () if id(pair[0]) in wanted]
    if now is None or any(old[0] is not new[0] for old, new in zip(kept, items, strict=False)):
        base.clear(owner)
        kept = []
    else:
        for key, _ in now:
            if id(key) not in wanted:
                base.__delitem__(owner, key)
    for place, (key, value) in enumerate(items):
        if place >= len(kept) or kept[place][1] is not value:
            base.__setitem__(owner, key, value)


def _write_variable(variable: contextvars.ContextVar[Any], values: list[Any]) -> None:
    if not values:
        variable.reset(_tokens.pop(variable))
    elif (token := variable.set(values[0])).old_value is contextvars.Token.MISSING:
        _tokens[variable] = token

"""Writes down the Python state of a process's modules, without running their code. It shares nothing with the product.

A graph is a list of nodes. A node is its label and its edges, and an edge leads to a node's number or to the text of a
constant.
"""

import collections
import contextlib
import functools
import hashlib
import marshal
import random
import re
import sys
import types

OURS = "spawnloader's"
_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented))
_FIELDS = {
    types.FunctionType: ("__defaults__", "__kwdefaults__", "__closure__"),
    types.MethodType: ("__func__", "__self__"),
    types.CellType: ("cell_contents",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    collections.defaultdict: ("default_factory",),
    re.Pattern: ("pattern", "flags"),
}
_ADDRESS_IN_TEXT = re.compile(r"0x[0-9a-f]{12}\b|(?<!\d)(?:9\d|1[34]\d)\d{12}(?!\d)")
_CACHE = type(functools.cache(int))
_class_dict = vars(type)["__dict__"].__get__


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:10]


def _is_address(value):
    return type(value) is int and 0x5000_0000_0000 <= value < 0x8000_0000_0000


def _constant(value):
    if _is_address(value):
        return "an address"
    text = hex(value) if type(value) is int and value.bit_length() > 999 else repr(value)
    if len(text) > 14:
        text = _ADDRESS_IN_TEXT.sub("an address", text)
    return text if len(text) < 100 else f"{text[:40]}... {_digest(text.encode(errors='replace'))}"


def _class_name(kind):
    module = _class_dict(kind).get("__module__")
    return f"{module if type(module) is str else ''}.{vars(type)['__qualname__'].__get__(kind)}".lstrip(".")


def _dict_of(value):
    """A `__dict__` that is a property is passed over, since it might load something."""
    for base in type(value).__mro__:
        if type(field := _class_dict(base).get("__dict__")) in (types.GetSetDescriptorType, types.MemberDescriptorType):
            with contextlib.suppress(AttributeError, TypeError):
                return found if issubclass(type(found := field.__get__(value)), dict) else None
    return None


def _names(value):
    return {} if (found := _dict_of(value)) is None else dict(dict.items(found))


def _label(value):
    kind = type(value)
    if kind in _CONSTANTS:
        return _constant(value)
    if issubclass(kind, types.ModuleType):
        return f"module {_names(value).get('__name__')}"
    if kind is types.FunctionType:
        code = value.__code__
        ours = str(value.__globals__.get("__name__")).startswith("spawnloader")
        return OURS if ours else f"function {value.__qualname__} {code.co_firstlineno} {_digest(code.co_code)}"
    if kind is types.BuiltinFunctionType:
        return f"function {value.__name__}"
    name = _class_name(value if issubclass(kind, type) else kind)
    return OURS if name.startswith("spawnloader") else f"class {name}" if issubclass(kind, type) else f"a {name}"


def _key(key):
    return f"({', '.join(map(_key, key))})" if type(key) is tuple else _label(key)


def _contents(value):
    """What a native type holds."""
    kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
    for base in (int, float, str, bytes, bytearray):
        if issubclass(kind, base):
            return base.__repr__(value)
    if kind is _CACHE:
        return value.cache_info().currsize
    if issubclass(kind, random.Random):
        return _digest(repr(random.Random.getstate(value)).encode())
    if kind.__module__ == "numpy" and not value.dtype.hasobject:
        return f"{value.dtype} {value.shape} {_digest(numpy.ndarray.tobytes(numpy.asarray(value)))}"
    if kind.__module__ in ("torch", "torch.nn.parameter") and issubclass(kind, torch.Tensor):
        return f"{value.dtype} {tuple(value.shape)} {_digest(value.detach().numpy().tobytes())}"
    return None


def _edges(value):
    kind = type(value)
    if issubclass(kind, type):
        names = _class_dict(value).items() if vars(type)["__flags__"].__get__(value) & 1 << 9 else ()  # A heap type.
        return {".__bases__": vars(type)["__bases__"].__get__(value), **{f".{name}": item for name, item in names}}
    edges = {f".{name}": item for name, item in _names(value).items()}
    for base in kind.__mro__:
        slots = _class_dict(base).items() if "__slots__" in _class_dict(base) else ()
        fields = [name for name, field in slots if type(field) is types.MemberDescriptorType]
        for name in (*fields, *_FIELDS.get(base, ())):
            with contextlib.suppress(AttributeError, ValueError, TypeError):
                edges[f".{name}"] = _class_dict(base)[name].__get__(value)
        if base is dict:
            edges.update((f"[{_key(key)}]", item) for key, item in list(dict.items(value)) if not _is_address(key))
        elif base in (list, tuple, collections.deque):
            edges.update((f"[{position}]", item) for position, item in enumerate(list(base.__iter__(value))))
        elif base in (set, frozenset):
            edges.update((f"{{{_key(item)}}}", True) for item in list(base.__iter__(value)) if not _is_address(item))
    with contextlib.suppress(Exception):
        if (contents := _contents(value)) is not None:
            edges[" (contents)"] = contents
    return edges


def write(path, roots, modules=None):
    """`roots` are further objects by name. Without `modules`, all that are loaded are taken."""
    loaded = {name: module for name, module in list(sys.modules.items()) if modules is None or name in modules}
    namespaces = {id(_dict_of(module)) for module in list(sys.modules.values())}
    nodes, numbers, found = [], {}, []

    def number_of(value):
        if type(value) in _CONSTANTS:
            return _constant(value)
        if issubclass(type(value), types.ModuleType):
            return _label(value)
        if id(value) in namespaces or (type(value) is dict and value.get("sys") is sys and "builtins" in value):
            return "a table of modules, or a module's names"
        if id(value) not in numbers:
            numbers[id(value)] = len(found)
            found.append(value)
        return numbers[id(value)]

    starts = {
        name: {f".{key}": number_of(item) for key, item in _names(module).items()}
        for name, module in loaded.items()
        if not name.startswith("spawnloader")
    }
    starts.update((name, {"": number_of(value)}) for name, value in roots.items())
    for value in found:  # It grows meanwhile.
        label = _label(value)
        nodes.append((label, {} if label == OURS else {key: number_of(item) for key, item in _edges(value).items()}))
    with open(path, "wb") as file:
        marshal.dump((starts, nodes), file)

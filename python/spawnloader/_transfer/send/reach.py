"""Follows the user's code from the dataset, so that only the globals that it can reach are sent.

What this misses is fetched at its first use. So it decides what is sent early, and never whether a result is right.
"""

import pickle
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spawnloader._core import bytecode, definition_ids
from spawnloader._core.introspection import attributes_of, is_a, is_constant, package_of
from spawnloader._core.pickling import Call
from spawnloader._tensors import stand_ins
from spawnloader._transfer import modules, packages
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.receive import rebuild
from spawnloader._transfer.send.definitions import DEFINITIONS, Definitions, Lazy


class Reach(Definitions):
    def __init__(self, is_light: bool) -> None:
        super().__init__()
        self._is_light = is_light
        self.roots: dict[str, Any] = {}  # Everything that is sent by name, for finding paths.
        self.globals: dict[int, tuple[dict[str, Any], str]] = {}  # For the id of each such value, where it is.
        self.globals_at_iter: dict[int, dict[str, Any]] = {}  # For what is written later.
        self.sent_before: dict[int, Any] = {}  # The same.
        self.codes: list[tuple[dict[str, Any], CodeType]] = []
        self.imports: dict[str, None] = {}  # The installed modules that loading needs.
        self.deferred: set[str] = set()  # The packages that wait until the code uses them.
        self.installed: dict[tuple[str, str], None] = {}  # The same, each with the name in it or with "".
        self.names: set[str] = set()  # The attributes and strings in all of the code.
        self.sends_subclasses = False  # Whether some code may ask for those of the user's classes.
        self._reads_any_attribute = False
        self._open: dict[int, dict[str, Any]] = {}  # The modules that the code may do anything with.
        self._imported: list[Call] = []

    def saw_code(self, namespace: dict[str, Any], code: CodeType) -> None:
        super().saw_code(namespace, code)
        self.codes.append((namespace, code))
        names = bytecode.of(code)
        for statement in names.imports:
            name = statement.resolved_in(namespace)
            for each in (name, *(f"{name}.{member}" for member in statement.members)):
                if (imported := _users_namespace(sys.modules.get(each))) is not None:
                    self._imported.append(self.module_for(imported))
            for member in statement.members:
                self._follow(sys.modules.get(name), (member,))
            for each in () if statement.members else (name, packages.top(name)):
                self._follow(sys.modules.get(each), ())
        for chain in names.chains:
            value: Any = namespace.get(chain.root)
            self._follow(value, chain.attributes)
            if chain.is_exposed and is_a(value, type) and self.goes_by_name(value):  # A stand-in would not do.
                self.imports[value.__module__] = None
        if "modules" in names.names and "sys" in names.globals:
            self.saw_module(namespace)
        new = names.names - self.names
        self.names |= new
        self.sends_subclasses |= "__subclasses__" in new
        is_first = names.reads_any_attribute and not self._reads_any_attribute
        self._reads_any_attribute |= is_first
        for opened in list(self._open.values()):
            self._want_named(opened, self.names if is_first else new, with_data=is_first)

    def _follow(self, value: Any, attributes: tuple[str, ...]) -> None:
        for name in attributes:
            if (namespace := _users_namespace(value)) is None:
                return
            self.want(namespace, name if name in namespace else "__getattr__")
            value = namespace.get(name)
        if (namespace := _users_namespace(value)) is not None:
            self.saw_module(namespace)

    def saw_module(self, namespace: dict[str, Any]) -> None:
        if id(namespace) not in self._open:
            self._open[id(namespace)] = namespace
            self._want_named(
                namespace, self.names, with_data=self._reads_any_attribute and not modules.is_main(namespace)
            )

    def _want_named(self, namespace: dict[str, Any], names: set[str], with_data: bool) -> None:
        """Data that is fetched later would be as it is then, so it goes now if the code may look up any name."""
        for name, value in list(namespace.items()):
            if name in names or (with_data and not is_a(value, (*DEFINITIONS, ModuleType))):
                self.want(namespace, name)
                self._follow(value, ())

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        label = f"the global {name}" if modules.is_main(namespace) else f"{namespace.get('__name__')}.{name}"
        value = self.roots[label] = self.globals_at_iter.get(id(namespace), {}).get(name, namespace[name])
        self.globals[id(value)] = namespace, name
        return self.lazily(value)

    def lazily(self, value: Any) -> Any:
        """What to send for a global, so that binding it imports nothing and sends no more than it must."""
        if is_a(value, ModuleType) and (name := modules.name_of(attributes_of(value))):
            if modules.is_users(name):
                return self.module_for(attributes_of(value)) if type(value) is ModuleType else value
            return self._reference(name) if self._is_light else value
        if not self._is_light:
            return value
        if package_of(type(value)) == "torch" and type(value).__name__ in ("device", "dtype"):
            return Call(deferred.pickled_value, "torch", pickle.dumps(value), stand_ins.name_of_constant(value))
        # An `except` clause takes no stand-in, and nor does a call of `type`. Only a large package is worth one at all.
        is_dear_class = is_a(value, type) and packages.has_no_import_effect(package_of(value))
        is_definition = is_a(value, FunctionType) or (is_dear_class and not issubclass(value, BaseException))
        if is_definition and "." not in value.__qualname__ and self.goes_by_name(value):
            return self._reference(value.__module__, value.__qualname__)
        return value

    def _reference(self, module: str, name: str = "") -> Call:
        if not packages.is_standard(module):
            self.deferred.add(packages.top(module))
        return Call(deferred.global_value, module, name)

    def installed_module(self, name: str) -> Call:
        self.imports[name] = self.installed[name, ""] = None
        return super().installed_module(name)

    def annotations_of(self, function: FunctionType) -> Any:
        annotations = super().annotations_of(function)
        if not self._is_light or type(annotations) is not dict:
            return annotations
        if all(
            is_constant(each) or (package_of(each) == "builtins" and type(each) is type)
            for each in annotations.values()
        ):
            return annotations
        return Call(rebuild.LateAnnotations, definition_ids.number(function))

    def rest(self) -> tuple[Any, ...]:
        """The reduction of what the code that has been written needs, apart from its own globals."""
        steps: list[Any] = [*self._imported, Lazy(self.bindings)]
        self._imported = []
        for cls in list((self.sent_before | self.sent).values()) if self.sends_subclasses else ():
            if is_a(cls, type) and (id(cls), "__subclasses__") not in self._bound:
                self._bound.add((id(cls), "__subclasses__"))
                steps.append(Call(rebuild.order_subclasses, cls, type.__subclasses__(cls)))
        return len, ([*steps, *[Lazy(self.rest)] * bool(len(steps) > 1 or self._wanted)],)


def _users_namespace(value: Any) -> dict[str, Any] | None:
    is_users = is_a(value, ModuleType) and modules.is_users_namespace(attributes_of(value))
    return (
        attributes_of(value)
        if is_users and (type(value) is ModuleType or modules.name_of(attributes_of(value)))
        else None
    )

"""Writes the pickle of a parcel: the user's modules' values, their patches, and then the job."""

import io
import pickle
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core.errors import TransferError
from spawnloader._core.messages import UserObjects
from spawnloader._core.pickling import Call
from spawnloader._transfer import bytecode, module_state, patch_finder, patches, rebuild, script, setting, sources, undo
from spawnloader._transfer.definitions import Definitions, is_a, is_constant
from spawnloader._transfer.error_path import Fault, Walker
from spawnloader._transfer.missing import Missing
from spawnloader._transfer.reducer import Reducer
from spawnloader._transfer.sources import Kind

# Globals and objects that could not travel before. Checking these first saves a failed attempt in every epoch.
_suspects: set[Any] = set()


class _Home(NamedTuple):
    """The global that holds the host's own copy of something that cannot travel, and why it cannot."""

    module: str
    name: str
    reason: str


def _label(module: str, name: str) -> str:
    return f"the global {name}" if module == "__main__" else f"{module}.{name}"


class _Shallow(Definitions):
    """For looking at one value: the globals that it uses are looked at by themselves."""

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        return None


class Packing(Definitions):
    """One attempt. A careful one checks each value before pickling it, which is slow but can work around faults."""

    def __init__(self, objects: UserObjects, careful: bool) -> None:
        super().__init__()
        self.file = io.BytesIO()
        self.script = script.current()
        self.reruns_script = self.script.is_inside_guard()
        self.modules: dict[str, None] = {}  # The user's, in the order that they were reached.
        self.imports: dict[str, None] = {}
        self.wanted: set[tuple[str, str]] = set()  # Globals that only the host's own run can provide.
        self.notices: list[str] = []
        self.reducer = Reducer(self, self._homes_of_builtins)

        self._objects = objects
        self._careful = careful
        self._pending: list[str] = []
        self._scripts: dict[int, tuple[dict[str, Any], dict[CodeType, None]]] = {}
        self._values: dict[tuple[int, str], Any] = {}
        self._from_home: dict[int, _Home] = {}
        shallow = _Shallow()
        shallow.catalogue = self.catalogue
        self._walker = Walker(Reducer(shallow, self._homes_of_builtins).reduce, self._excuse)
        self._pickler = _Pickler(self)

    def write(self) -> None:
        main = vars(sys.modules["__main__"])
        self._reach_imports(self.script.facts(), main, replay=True)
        if not self.script.text:
            for value in list(main.values()):
                if is_a(value, ModuleType) and (name := self.catalogue.name_of(vars(value))):
                    self._import(name)
        for part in self._objects:
            self.reach(str(getattr(part, "__module__", "builtins")))
        self._write_modules()

        for name, part in zip(UserObjects._fields, self._objects, strict=True):
            if self._careful and (fault := self._walker.find_fault(part)):
                raise TransferError(fault.explain(name)) from None
        self._pickler.dump(self._objects)
        if self.reruns_script:
            names = sorted(self.script.callback_names & main.keys())
            self._pickler.dump(
                Call(rebuild.bind, self.module_for(main), {name: self.value_of(main, name) for name in names})
            )
        self._write_modules()
        self._write_patches()
        filters = setting.warning_filters(lambda module: self.catalogue.kind(module) is Kind.INSTALLED)
        self._pickler.dump(filters)
        self._write_modules()
        self._pickler.dump(Ellipsis)

    def release(self) -> None:
        """Lets go of the dataset at once. This object is part of cycles, which only the collector would free."""
        vars(self.reducer).clear()
        vars(self).clear()

    def reduce_any(self, value: Any) -> Any:
        if id(value) in _suspects and id(value) not in self._from_home:
            self._walker.find_fault(value)
        home = self._from_home.get(id(value))
        return (rebuild.from_home, tuple(home)) if home else self.reducer.reduce(value)

    def reach(self, module: str) -> None:
        if module not in self.modules and self.catalogue.kind(module) is Kind.USER:
            if "." in module:
                self.reach(module.rpartition(".")[0])
            self.modules[module] = None
            self._pending.append(module)
            self._reach_imports([self.catalogue.captured(module).facts], vars(sys.modules[module]), replay=False)

    def _import(self, module: str) -> None:
        if self.catalogue.kind(module) is not Kind.SCRIPT:
            self.imports[module] = None
            self.reach(module)

    def _reach_imports(self, all_facts: list[bytecode.CodeNames], namespace: dict[str, Any], replay: bool) -> None:
        for found in all_facts:
            for name in sources.imported_names(found, namespace):
                if replay:
                    self._import(name)
                elif self.catalogue.kind(name) is Kind.SCRIPT and name not in sources.MAIN_NAMES:
                    self._pending.append(name)
                else:
                    self.reach(name)
            if found.imports_any_module:
                for name in list(sys.modules):
                    self.reach(name)

    def saw_script(self, namespace: dict[str, Any], code: CodeType | None) -> None:
        codes = self._scripts.setdefault(id(namespace), (namespace, {}))[1]
        if code is None or code in codes:
            return
        codes[code] = None
        self._reach_imports([bytecode.of(code)], namespace, replay=False)
        # `import a.b` binds only `a`, and the function may then use `a.b`.
        for chain in bytecode.of(code).chains:
            value = namespace.get(chain.root) if isinstance(chain.root, str) else None
            for name in chain.attributes:
                value = vars(value).get(name) if is_a(value, ModuleType) else None
                if is_a(value, ModuleType) and (module := self.catalogue.name_of(vars(value))):
                    self._import(module)

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        module = "__main__" if script.is_main(namespace) else str(namespace.get("__name__"))
        value = self._checked(id(namespace), name, namespace[name], _label(module, name))
        if type(value) is Missing:
            self.wanted.add((module, name))
            rebound = name in self.script.names_under_guard and name in self.script.top_level_names
            if module == "__main__" and self.reruns_script and rebound:
                self.notices.append(f"workers use the value from above the main guard, because {value!r}")
        return value

    def _checked(self, owner: int, name: str, value: Any, label: str) -> Any:
        key = (owner, name)
        if not (self._careful or key in _suspects):
            return value
        if key not in self._values:
            fault = self._walker.find_fault(value)
            reason = fault and fault.explain(label)
            if fault is None and (home := self._from_home.get(id(value))) and home.name == name:
                reason = home.reason
            self._values[key] = Missing(reason) if reason else value
            (_suspects.discard if self._values[key] is value else _suspects.add)(key)
        return self._values[key]

    def _homes(self) -> Iterator[tuple[str, dict[str, Any], Any]]:
        if self.reruns_script:
            yield "__main__", vars(sys.modules["__main__"]), self.script.top_level_names - self.script.names_under_guard
        for module in list(self.modules):
            namespace = vars(sys.modules[module])
            yield module, namespace, namespace.keys() - self.catalogue.captured(module).facts.stored_globals

    def _homes_of_builtins(self) -> list[str]:
        return ["__main__", *self.modules]

    def _excuse(self, value: Any, fault: Fault) -> bool:
        """A host that runs a module's top level makes its own native objects. Data must not be replaced that way."""
        is_definition = is_a(value, type | FunctionType)
        is_data = is_a(value, dict | list | set | tuple) or (hasattr(type(value), "__getitem__") and fault.path)
        if not is_definition and (is_data or self.catalogue.is_users(type(value))):
            return False
        for module, namespace, names in self._homes():
            for name in names:
                if namespace.get(name, undo.ABSENT) is value:
                    self._from_home[id(value)] = _Home(module, name, fault.explain(_label(module, name)))
                    self.wanted.add((module, name))
                    _suspects.add(id(value))
                    return True
        return False

    def _write_modules(self) -> None:
        while self._pending:
            name = self._pending.pop(0)
            module = sys.modules[name]
            if self.catalogue.kind(name) is Kind.SCRIPT:
                self._pickler.dump(module)
                continue
            if self.catalogue.captured(name).source.text is None:
                continue
            for owner, label, names in module_state.owners(module, self):
                namespace = vars(owner)
                if owner is module:
                    values = {key: self.value_of(namespace, key) for key in names}
                else:
                    values = {key: self._checked(id(owner), key, namespace[key], f"{label}.{key}") for key in names}
                # One record for each value that may fail to load, so that the host can then keep its own.
                plain = {key: values.pop(key) for key in names if is_constant(values[key])}
                for part in filter(None, (plain, *({key: value} for key, value in values.items()))):
                    self._pickler.dump(Call(rebuild.bind, owner, part))

    def _write_patches(self) -> None:
        finder = patch_finder.Finder(self)
        main = vars(sys.modules["__main__"])
        finder.read(self.script.facts(), main, self.reruns_script)
        if not self.script.text and "_ih" not in main:
            finder.add_modules_without_code(main)
        for namespace, codes in list(self._scripts.values()):
            if not (script.is_main(namespace) and self.script.text):
                finder.read(map(bytecode.of, codes), namespace, False)
        for frame in sources.frames():
            if frame.f_globals is not main and self.catalogue.kind_of_namespace(frame.f_globals) is Kind.SCRIPT:
                finder.read([bytecode.of(frame.f_code)], frame.f_globals, False)
        for name in {*self.modules, *self.catalogue.on_stack}:
            if self.catalogue.kind(name) is Kind.USER:
                finder.read([self.catalogue.captured(name).facts], vars(sys.modules[name]), True)
        finder.finish()

        for patch, owner in sorted(finder.found.items(), key=lambda entry: entry[0]):
            self._write_patch(patch, owner, patch in finder.assigned)
        self.notices += [
            f"the effect of {name}() cannot be carried to workers. Call it in worker_init_fn too, or above a main guard"
            for name in finder.native_setters
        ]

    def _write_patch(self, patch: patches.Patch, owner: Any, assigned: bool) -> None:
        value = patch_finder.lookup(owner, patch.name)
        values = []
        if patch.merge or patch.name in getattr(owner, "__dict__", ()):
            value = patches.items_of(value) if patch.merge else value
            if not is_constant(value):
                value = self._checked(id(owner), patch.name, value, ".".join((*patch.path, patch.name)))
            if type(value) is not Missing:
                values = [value]
            elif assigned:
                self.notices.append(f"workers run without a change that the program made, because {value!r}")
        if values or not patch.merge:
            self._pickler.dump(Call(patches.apply, patch, values))


class _Pickler(pickle.Pickler):
    def __init__(self, packing: Packing) -> None:
        super().__init__(packing.file, 5, buffer_callback=packing.reducer.spans.add_buffer)
        self.reducer_override = packing.reduce_any  # type: ignore[method-assign]

"""Writes the pickle of a dataset, and its plan: the values of the user's modules, the job, and the patches."""

import ast
import contextlib
import dataclasses
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spawnloader._core import definition_ids
from spawnloader._core.introspection import is_a, is_constant, package_of
from spawnloader._core.messages import UserObjects
from spawnloader._core.pickling import Call
from spawnloader._transfer import large_lists, list_type, registry, script_names
from spawnloader._transfer.code import (
    bytecode,
    call_arguments,
    deferred,
    import_policy,
    rebuild,
    registrations,
    script,
    sources,
    top_level,
)
from spawnloader._transfer.code.definitions import Definitions
from spawnloader._transfer.code.sources import Kind
from spawnloader._transfer.code.statements import names_in
from spawnloader._transfer.context import Context
from spawnloader._transfer.identities import Identities
from spawnloader._transfer.pickler import Pickler, SubstitutingPickler
from spawnloader._transfer.plan import Code, Source
from spawnloader._transfer.same_objects import SameObjects
from spawnloader._transfer.state import module_state, patch_finder, patches, settings

_registrations: dict[tuple[str, int], dict[str, dict[int, bool]]] = {}  # For each version of each module.


@dataclasses.dataclass
class Hints:
    """What earlier attempts at the same pickle have found out."""

    is_light: bool
    packs_lists: bool = False
    is_deep: bool = False
    has_nans: bool = False
    same_strings: set[str] = dataclasses.field(default_factory=set)
    stays: set[int] = dataclasses.field(default_factory=set)
    unpackable: set[int] = dataclasses.field(default_factory=set)


class Packing(Definitions):
    """One attempt. The pickle is a series of records, and most do their work as they are unpickled."""

    def __init__(
        self, objects: UserObjects, hints: Hints, on_reduced: Callable[[Any, registry.Entry], None] | None
    ) -> None:
        super().__init__()
        self.script = script.current()
        self.reruns_script = self.script.is_inside_guard()
        self.definitions = script_names.definitions()
        self.context = Context(hints.is_light)
        self.context.unpackable = hints.unpackable
        self.context.same_objects = SameObjects(sorted(hints.same_strings))
        substitutes = hints.packs_lists or hints.is_deep or hints.has_nans or hints.same_strings
        kind = SubstitutingPickler if substitutes else Pickler
        self.pickler = kind(self.context, self, hints.stays, hints.packs_lists, hints.is_deep, on_reduced)
        self.roots: dict[str, Any] = objects._asdict()  # Everything that is sent by name, for finding paths.
        self.patches: list[patches.Patch] = []
        self.facts: list[bytecode.CodeNames] = self.script.facts()

        self._objects = objects
        self._imports: dict[str, None] = {}
        self._deferred: dict[str, dict[str, None]] = {"torch": {}} if hints.is_light else {}
        self._needed_early: set[str] = set()
        self._wanted: dict[str, set[str]] = {}
        self._pending: list[str] = []
        self._scripts: dict[int, tuple[dict[str, Any], dict[CodeType, None]]] = {}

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
        self.pickler.notice_lists(self._objects)
        self.pickler.dump(self._objects._replace(collate_fn=self._lazily(self._objects.collate_fn)))
        if self.reruns_script:
            names = sorted(self._callback_names(main) & main.keys())
            self.pickler.dump(
                Call(rebuild.bind, self.module_for(main), {name: self.value_of(main, name) for name in names})
            )
        self._write_modules()
        self._write_patches()
        self.pickler.dump(settings.Registered([(get, put, get()) for get, put in registry.states]))
        self.pickler.dump(settings.warning_filters(lambda module: self.catalogue.kind(module) is Kind.INSTALLED))
        self._write_modules()
        if self.context.packed and (modules := self.modules_that_use("type")):
            self.pickler.dump(Call(list_type.install, modules))
        if modules := self.modules_that_use("id"):
            originals = {place: key for key, (place, _) in self.pickler.memo.copy().items()}
            self.pickler.dump(Identities(modules, originals))
        self.pickler.dump(Ellipsis)

    def _code_that_travels(self) -> list[tuple[str, bytecode.CodeNames]]:
        """With its module. Of the script, only the functions that are sent count."""
        sent = [bytecode.of(code) for _, codes in self._scripts.values() for code in codes]
        return [*(("__main__", each) for each in sent), *((name, self._facts_of(name)) for name in self.modules)]

    def modules_that_use(self, builtin: str) -> list[str]:
        return sorted({name for name, each in self._code_that_travels() if builtin in each.inner_globals})

    def may_unpickle_unsent_classes(self) -> bool:
        return any(is_a(each, type) and id(each) not in self.sent for each in self.definitions.values()) and any(
            script_names.UNPICKLING_NAMES & (each.attributes | each.globals) for _, each in self._code_that_travels()
        )

    def lists_that_native_code_may_read(self) -> set[int]:
        modules = (self.catalogue.captured(name).source for name in self.modules)
        namespaces = [[(each.path, each.text or "")] for each in modules]
        namespaces.append([(self.script.path, text) for text in self.script.texts()])
        return {
            key
            for files in namespaces
            for package, names in call_arguments.by_package(files).items()
            if package not in large_lists.ACCEPTED_BY and self.catalogue.kind(package) is not Kind.USER
            for name, key in self.pickler.list_names
            if name in names
        }

    def _facts_of(self, module: str) -> bytecode.CodeNames:
        return self.catalogue.captured(module).facts

    def code(self) -> Code:
        main, script = vars(sys.modules["__main__"]), self.script
        # Operators that a package adds to torch are used without naming the package.
        if any(not each.attributes.isdisjoint(("ops", "jit")) for each in self.facts):
            self._needed_early.update(("torchaudio", "torchvision"))
        early = [
            name
            for package in self._needed_early & self._deferred.keys()
            for name in (package, *self._deferred[package])
        ]
        lines: dict[str, dict[int, bool]] = {}
        for name in ["__main__"] * self.reruns_script + list(self.modules):
            for path, found in self._registrations_of(name).items():
                lines.setdefault(path, {}).update(found)
        return Code(
            modules=[self.catalogue.captured(name).source for name in self.modules],
            script=Source("__main__", script.path, script.text, None, script.version) if self.reruns_script else None,
            script_identity={name: main[name] for name in ("__file__", "__package__", "__doc__") if name in main},
            imports=[*self._imports, *early],
            deferred={name: list(each) for name, each in self._deferred.items() if name not in self._needed_early},
            definitions={
                name: definition_ids.number(value) if id(value) in self.sent else None
                for name, value in self.definitions.items()
            },
            wanted=self._wanted,
            registrations=lines,
        )

    def release(self) -> None:
        """Lets go of the dataset at once. This object is part of cycles, which only the collector would free."""
        self.pickler.clear_memo()
        vars(self.pickler).clear()
        vars(self).clear()

    def top_level_values(self) -> Iterator[tuple[tuple[str, str], Any]]:
        """The globals that a host could make for itself, as the top level made them."""
        if self.reruns_script:
            main = vars(sys.modules["__main__"])
            for name in main.keys() - self.script.names_changed_under_guard - self.script.top_level.imported:
                if self.script.top_level.makes(name):
                    yield ("__main__", name), main[name]
        for module in self.modules:
            namespace, facts = vars(sys.modules[module]), self.catalogue.captured(module).facts
            file = self._top_level_of(namespace)
            for name in (namespace.keys() & facts.globals) - facts.stored_globals - facts.aliases.keys():
                if file and file.makes(name):
                    yield (module, name), namespace[name]

    def reach(self, module: str) -> None:
        if module not in self.modules and self.catalogue.kind(module) is Kind.USER:
            if "." in module:
                self.reach(module.rpartition(".")[0])
            self.modules[module] = None
            self._pending.append(module)
            self.facts.append(facts := self.catalogue.captured(module).facts)
            self._reach_imports([facts], vars(sys.modules[module]), replay=False)

    def _defers(self, module: str) -> bool:
        package = module.partition(".")[0]
        if (
            self.context.is_light
            and self.catalogue.kind(module) is Kind.INSTALLED
            and import_policy.is_deferrable(package)
        ):
            self._deferred.setdefault(package, {})
        return package in self._deferred

    def _import(self, module: str) -> None:
        if self._defers(module):
            if "." in module:
                self._deferred[module.partition(".")[0]][module] = None
        elif self.catalogue.kind(module) is not Kind.SCRIPT:
            self._imports[module] = None
            self.reach(module)

    def _reach_imports(self, all_facts: list[bytecode.CodeNames], namespace: dict[str, Any], replay: bool) -> None:
        for found in all_facts:
            # `import a.b` binds only `a`, so using `a` must import both.
            whole = {module.module for module, names in found.imports if not names}
            for name in sources.imported_names(found, namespace):
                if self._defers(name):
                    if name in whole or not name.startswith("torch."):
                        self._import(name)
                elif replay:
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
        self.facts.append(bytecode.of(code))
        self._reach_imports([bytecode.of(code)], namespace, replay=False)
        for chain in bytecode.of(code).chains:
            value = namespace.get(chain.root) if isinstance(chain.root, str) else None
            for name in chain.attributes:
                value = vars(value).get(name) if is_a(value, ModuleType) else None
                if is_a(value, ModuleType) and (module := self.catalogue.name_of(vars(value))):
                    self._import(module)

    def lists_subclasses(self) -> bool:
        return any("__subclasses__" in each.attributes for each in self.facts)

    def saw_closure(self, contents: dict[str, Any]) -> None:
        self.pickler.notice_lists(contents)

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        label = f"the global {name}" if script.is_main(namespace) else f"{namespace.get('__name__')}.{name}"
        value = self.roots[label] = namespace[name]
        self.pickler.notice_lists({name: value})
        return self._lazily(value)

    def _lazily(self, value: Any) -> Any:
        """What to send for a global, so that binding it imports no deferred package."""
        if is_a(value, ModuleType):
            name = self.catalogue.name_of(vars(value))
            return Call(deferred.reference, name) if name and self._defers(name) else value
        if self.context.is_light and package_of(type(value)) == "torch" and type(value).__name__ in ("device", "dtype"):
            return Call(deferred.pickled_value, "torch", pickle.dumps(value))
        # An `except` clause takes no stand-in.
        is_definition = is_a(value, FunctionType) or (is_a(value, type) and not issubclass(value, BaseException))
        if not (is_definition and self.context.is_light and "." not in value.__qualname__ and self.goes_by_name(value)):
            return value
        self.reach(value.__module__)
        may_wait = value.__module__ in (*self.modules, "spawnloader") or self._defers(value.__module__)
        return Call(deferred.reference, value.__module__, value.__qualname__) if may_wait else value

    def annotations_of(self, function: FunctionType) -> Any:
        annotations = super().annotations_of(function)
        text = {
            name: each if is_constant(each) else repr(each).removeprefix("<class '").removesuffix("'>")
            for name, each in annotations.items()
        }
        late = (
            name
            for name in self._deferred
            for key, each in text.items()
            if each is not annotations[key] and f"{name}." in each
        )
        if (package := next(late, None)) and (pickled := self._without_users_code(annotations)):
            return rebuild.LateAnnotations(package, pickled, text)
        return annotations

    def _without_users_code(self, value: Any) -> bytes | None:
        """An ordinary pickle, which a host can load later. None if the value needs more than that."""
        catalogue, file = self.catalogue, io.BytesIO()

        class Strict(pickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                if is_a(value, type | FunctionType) and catalogue.is_users(value):
                    raise pickle.PicklingError
                return NotImplemented

        with contextlib.suppress(Exception):
            Strict(file, 5).dump(value)
            return file.getvalue()
        return None

    def _registrations_of(self, module: str) -> dict[str, dict[int, bool]]:
        version = self.script.version if module == "__main__" else self.catalogue.captured(module).source.version
        if (module, version) not in _registrations:
            search = registrations.Search(self.catalogue, lambda function: self._top_level_of(function.__globals__))
            namespace = vars(sys.modules[module])
            if file := self._top_level_of(namespace):
                search.add(file, file.block.statements, namespace)
            _registrations[module, version] = search.lines
        return _registrations[module, version]

    def _top_level_of(self, namespace: dict[str, Any]) -> top_level.TopLevel | None:
        if script.is_main(namespace):
            return self.script.top_level
        if self.catalogue.kind_of_namespace(namespace) is not Kind.USER:
            return None
        source = self.catalogue.captured(namespace["__name__"]).source
        return top_level.parsed(source.path, source.text or "")

    def _callback_names(self, main: dict[str, Any]) -> set[str]:
        """The globals that a function may use which the script's top level registers, as with `codecs.register`."""
        file = self.script.top_level
        lines = self._registrations_of("__main__").get(file.path, {})
        names: set[str] = set()
        for node in ast.walk(file.tree) if lines else ():
            if isinstance(node, ast.stmt) and lines.get(node.lineno) is False:
                functions = (each for each in ast.walk(node) if isinstance(each, ast.Lambda | ast.FunctionDef))
                names = names.union(
                    *map(names_in, functions), (name for name in names_in(node) if type(main.get(name)) is FunctionType)
                )
        return names

    def _write_modules(self) -> None:
        while self._pending:
            name = self._pending.pop(0)
            module = sys.modules[name]
            if self.catalogue.kind(name) is Kind.SCRIPT:
                self.pickler.dump(module)
            elif self.catalogue.captured(name).source.text is not None:
                owners, self._wanted[name] = module_state.find(module, self)
                for owner, names in owners:
                    self._write_values(module, owner, names)

    def _write_values(self, module: ModuleType, owner: Any, names: list[str]) -> None:
        namespace = vars(owner)
        values = {key: namespace[key] for key in names}
        plain = {key: values.pop(key) for key in names if is_constant(values[key])}
        if plain:
            where = (
                (rebuild.bind, module)
                if owner is module
                else (rebuild.bind_in_class, module.__name__, owner.__qualname__)
            )
            self.pickler.dump(Call(*where, plain))
        # One record for each value that may fail to load, so that the host can then keep its own.
        for key, value in values.items():
            if owner is module:
                value = self.value_of(namespace, key)
            else:
                self.roots[f"{module.__name__}.{owner.__qualname__}.{key}"] = value
            self.pickler.dump(Call(rebuild.bind, owner, {key: value}))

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
            values = self.roots[".".join((*patch.path, patch.name))] = patches.values_of(patch, owner)
            pickled = (
                self._without_users_code(values)
                if self._defers(patch.path[0]) and not is_constant(tuple(values))
                else None
            )
            # A host uses these classes and default_collate without importing torch, which is when patches are applied.
            is_change = patch in finder.assigned or (pickled is None and not is_constant(tuple(values)))
            if is_change and patch.path[0].startswith("torch.utils.data"):
                self._needed_early.add("torch")
            self.patches.append(patch)
            self.pickler.dump(Call(patches.apply, patch, pickled or values))
        self.context.notices += [
            f"the effect of {name}() cannot be carried to workers. Call it in worker_init_fn too, or above a main guard"
            for name in finder.native_setters
        ]

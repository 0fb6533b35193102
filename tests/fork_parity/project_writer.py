"""Makes a small project from a seed: an installed package, modules of the user's, and a script that loads two epochs.

Code only ever refers to state that was defined before, so every project runs without an error.
"""

import dataclasses
import random
import re
import textwrap

from project_kinds import KINDS, LIBRARIES, Kind

SCRIPT = "train.py"
CALLERS = "callers.txt"  # Each sample adds the id of the thread that makes it. The script's own id comes first.
_WORDS = ("alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew")
_VALUES = (
    "<int>",
    "<int>",
    "'t<int>'",
    "<int>.5",
    "None",
    "True",
    "(<int>, 'u')",
    "b'<int>'",
    "10**20 + <int>",
    "'é<int>'",
)


class Block:
    """Statements of one scope. `declares` is false where an assignment needs no `global` or `nonlocal`."""

    def __init__(self, module, declares=False, deferred=False):
        self.module, self.declares, self.deferred = module, declares, deferred
        self.lines, self.declared = [], []

    def add(self, text):
        self.lines.append(text)

    def under(self, header):
        return (
            f"{header}\n{textwrap.indent(chr(10).join([*dict.fromkeys(self.declared), *self.lines]) or 'pass', '    ')}"
        )


class Module:
    def __init__(self, name, path, role):
        self.name, self.path, self.role = name, path, role
        self.top = self.definitions = Block(self)
        self.scope = "global"

    def need(self, statement):
        if statement not in self.top.lines:
            self.top.add(statement)

    def source(self):
        text = "\n".join(self.top.lines)
        return (
            "".join(f"import {name}\n" for name in LIBRARIES if re.search(rf"(?<![\w.]){name}\.", text)) + text + "\n"
        )


@dataclasses.dataclass
class State:
    kind: Kind
    module: Module
    name: str
    number: int


class Project:
    def __init__(self, seed, kinds=tuple(KINDS)):
        self.seed, self.random = seed, random.Random(seed)
        self.kinds = [KINDS[name] for name in kinds]
        self.modules, self.states, self.count = [], [], 0
        self.script = Module("__main__", SCRIPT, "the script")
        self.readers = []  # The label, module and name of each function that reads one state.
        self._write_script()

    def files(self):
        files = {module.path: module.source() for module in [*self.modules, self.script]}
        installed = [path.partition("/")[2] for path in files if path.startswith("site-packages/")]
        record = f"site-packages/lib{self.seed}-1.0.dist-info"
        files[f"{record}/METADATA"] = f"Metadata-Version: 2.1\nName: lib{self.seed}\nVersion: 1.0\n"
        files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in installed)
        return files

    def write(self, folder):
        for name, text in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return folder / SCRIPT

    def _chance(self, probability):
        return self.random.random() < probability

    def _new_name(self):
        self.count += 1
        return f"{self.random.choice(_WORDS)}{self.count}"

    def _spell(self, module, name, block, assigned=False):
        """An expression for a module's name, in one of the ways that people write it."""
        here = block.module
        if module is here:
            if assigned and block.declares:
                block.declared.append(f"{here.scope} {name}")
            dynamic = not assigned and here.scope == "global" and block.deferred and self._chance(0.05)
            return f"globals()['{name[:2]}' + '{name[2:]}'.lower()]" if dynamic else name
        way = self.random.choices(["dotted", "alias", "from", "getattr", "table", "local"], [6, 3, 5, 1, 1, 2])[0]
        if way == "from" and not assigned:
            here.need(f"from {module.name} import {name}")
            return name
        if way == "table":
            return self.random.choice(["sys.modules['{}'].{}", "importlib.import_module('{}').{}"]).format(
                module.name, name
            )
        short = module.name.replace(".", "_") + "_"
        if way == "local" and block.deferred:
            block.declared.append(f"import {module.name} as {short}local")
            return f"{short}local.{name}"
        if way == "dotted":
            here.need(f"import {module.name}")
            return f"{module.name}.{name}"
        here.need(f"import {module.name} as {short}")
        return (
            f"getattr({short}, '{name.swapcase()}'.swapcase())"
            if way == "getattr" and not assigned
            else f"{short}.{name}"
        )

    def _fill(self, template, state, block, defining=False):
        def name(match):
            own = f"{state.name}{match[1]}"
            assigned = match.start() == 0 and template[2:].startswith(" = ")
            return own if defining else self._spell(state.module, own, block, assigned)

        def placeholder(match):
            earlier = [other for other in self._visible(block.module) if other.number < state.number]
            if match[1] == "int":
                return str(self.random.randrange(1, 99))
            if match[1] in ("key", "scope"):
                return f"K{self.seed}_{state.number}" if match[1] == "key" else state.module.scope
            if match[1] == "read" and earlier and self._chance(0.7):
                other = self.random.choice(earlier)
                return f"repr({self._fill(self.random.choice(other.kind.readings), other, block)})"
            if (givers := [other for other in earlier if other.kind.gives == match[1]]) and self._chance(0.7):
                return self._fill("$x", self.random.choice(givers), block)
            new = {"list": "[<int>]", "call": "(lambda: <read>)"}.get(match[1]) or self.random.choice(_VALUES)
            return self._fill(new, state, block)

        return re.sub(r"<(int|value|list|call|read|key|scope)>", placeholder, re.sub(r"\$([xyz])", name, template))

    def _visible(self, module):
        """Nothing refers to a module that only workers import, except itself."""
        return [state for state in self.states if state.module is module or "late" not in state.module.role]

    def _define(self, module):
        kinds = [kind for kind in self.kinds if module.scope == "global" or not kind.top_level_only]
        if kinds:
            [kind] = self.random.choices(kinds, [kind.weight for kind in kinds])
            state = State(kind, module, self._new_name(), len(self.states))
            # A worker's generator is seeded at random, so a draw there differs between any two runs.
            text = kind.definition.replace("random.random()", "0.5") if "late" in module.role else kind.definition
            module.definitions.add(self._fill(text, state, module.definitions, defining=True))
            self.states.append(state)

    def _change(self, block, most):
        """Adds some changes, each written in place or made by a function of its own."""
        for _ in range(self.random.randint(0, most) if self._visible(block.module) else 0):
            state = self.random.choice(self._visible(block.module))
            change = self.random.choice(state.kind.changes)
            if self._chance(0.7):
                block.add(self._fill(change, state, block))
                continue
            name, body = self._new_name(), Block(block.module, declares=True, deferred=True)
            body.add(self._fill(change, state, body))
            (block if block is block.module.top else block.module.definitions).add(body.under(f"def {name}():"))
            block.add(f"{name}()")

    def _add_reader(self, state, module):
        name, body = self._new_name(), Block(module, deferred=True)
        readings = self.random.sample(state.kind.readings, self.random.randint(1, len(state.kind.readings)))
        body.add(f"return repr([{', '.join(self._fill(reading, state, body) for reading in readings)}])")
        module.definitions.add(body.under(f"def {name}():"))
        self.readers.append((f"{state.name} ({state.kind.name} in {state.module.role})", module, name))

    def _populate(self, module):
        for _ in range(self.random.randint(1, 3)):
            self._define(module)
            self._change(module.definitions, 1)
        for state in self._visible(module):
            unread = not any(label.startswith(f"{state.name} ") for label, _, _ in self.readers)
            last_chance = module is self.script or ("late" in module.role and state.module is module)
            if unread and self._chance(0.9 if last_chance else 0.25):
                self._add_reader(state, module)

    def _add_module(self, name, path, role):
        module = Module(name, path, role)
        self._populate(module)
        self.modules.append(module)
        return module

    def _write_imports(self):
        """The script imports each module in turn, and changes what exists so far."""
        top, library, package = self.script.top, f"lib{self.seed}", f"app{self.seed}"
        top.add("sys.path.append(os.path.join(os.path.dirname(__file__), 'site-packages'))")
        top.add(f"random.seed({self.seed})")
        self._add_module(f"{library}.base", f"site-packages/{library}/base.py", "a library")
        start = Module(library, f"site-packages/{library}/__init__.py", "a library")
        start.need(f"import {library}.base")
        self.modules.append(start)
        self.modules.append(Module(package, f"{package}/__init__.py", "a module"))
        self.script.need(f"import {library}")
        self._change(top, 2)
        for name, path, role, probability in [
            (f"{library}.more", f"site-packages/{library}/more.py", "a library's submodule", 0.6),
            (f"{library}.late", f"site-packages/{library}/late.py", "a library's late submodule", 0.15),
            (f"first{self.seed}", f"first{self.seed}.py", "a module", 0.8),
            (f"{package}.second", f"{package}/second.py", "a module", 0.5),
            (f"late{self.seed}", f"late{self.seed}.py", "a late module", 0.15),
        ]:
            if self._chance(probability):
                self._add_module(name, path, role)
                if "late" not in role:
                    self.script.need(f"import {name}")
                    self._change(top, 2)

    def _write_dataset(self, home, main):
        """Returns the expression that makes it. Each reader is called by name, or held by the dataset."""
        sample, held = Block(home, declares=True, deferred=True), []
        sample.add(f"with open('{CALLERS}', 'a') as file:\n    print(threading.get_native_id(), file=file)")
        self._change(sample, 3)
        sample.add("found = {}")
        for label, module, name in self.readers:
            if "late" in module.role:
                sample.add(f"from {module.name} import {name}")
                call = name
            elif (module is self.script and home is not self.script) or self._chance(0.3):
                holder = self.random.choice(["{}", "functools.partial({})", "lambda: {}()"])
                held.append(holder.format(self._spell(module, name, main)))
                call = f"self.held[{len(held) - 1}]"
            else:
                call = self._spell(module, name, sample)
            sample.add(f"found[{label!r}] = {call}()")
        self._change(sample, 2)
        sample.add("return found")
        base = self.random.choice(["", "(Dataset)"])
        if base:
            home.need("from torch.utils.data import Dataset")
        body = Block(home)
        body.add("def __init__(self, held):\n    self.held = held\ndef __len__(self):\n    return 4")
        body.add(sample.under("def __getitem__(self, index):"))
        home.definitions.add(body.under(f"class Samples{base}:"))
        return f"{self._spell(home, 'Samples', main)}([{', '.join(held)}])"

    def _write_script(self):
        script = self.script
        self._write_imports()
        script.need("from torch.utils.data import DataLoader")
        layout = self.random.choice(["no guard", "guard", "all under the guard", "main", "main", "all in main"])
        main = Block(script, declares=layout == "main")
        if layout.startswith("all"):
            script.definitions = Block(script)
            script.scope = "nonlocal" if layout == "all in main" else "global"
        dataset_module = Module(f"data{self.seed}", f"data{self.seed}.py", "a module")
        self._populate(script)
        self._change(main, 4)
        if self._chance(0.5):
            self.modules.append(dataset_module)
            script.need(f"import {dataset_module.name}")
            everything, self.states = self.states, [state for state in self.states if state.module is not script]
            dataset = self._write_dataset(dataset_module, main)
            self.states = everything
        else:
            dataset = self._write_dataset(script, main)
        options = f"batch_size={self.random.choice([1, 2])}, num_workers={self.random.choice([1, 2, 2])}"
        options += ", collate_fn=" + self.random.choice(["list", "lambda samples: samples"])
        if self._chance(0.4):
            start = Block(script, declares=True, deferred=True)
            self._change(start, 3)
            script.definitions.add(start.under("def prepare(worker):"))
            options += ", worker_init_fn=prepare"
        main.add(f"pathlib.Path('{CALLERS}').write_text(f'{{threading.get_native_id()}}\\n')")
        main.add(f"loader = DataLoader({dataset}, {options})")
        for epoch in range(2):
            self._change(main, 2 + 3 * epoch)
            main.add(
                "for index, found in enumerate(sample for batch in loader for sample in batch):\n"
                "    for label, text in found.items():\n"
                f"        print(f'epoch {epoch}, sample {{index}}, {{label}}:', text)"
            )
        # Nothing that workers did may show in the trainer.
        for label, module, name in self.readers:
            if "late" not in module.role:
                main.add(f"print({f'afterwards, {label}:'!r}, {self._spell(module, name, main)}())")
        if layout.startswith("all"):
            main.lines[:0] = script.definitions.lines
        if layout == "no guard":
            script.top.lines += main.lines
        elif "main" in layout:
            script.top.add(main.under("def main():") + "\nif __name__ == '__main__':\n    main()")
        else:
            script.top.add(main.under("if __name__ == '__main__':"))

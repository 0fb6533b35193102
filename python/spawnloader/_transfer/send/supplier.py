"""Answers what workers ask for after iter(): the state of their libraries, and names that were not sent."""

import contextvars
import dataclasses
import sys
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

from spawnloader._compat import class_internals
from spawnloader._core import definition_ids
from spawnloader._core.introspection import is_a
from spawnloader._core.pickling import Call
from spawnloader._transfer import modules, own_ways, snapshots
from spawnloader._transfer.plan import BEFORE, LOADED, Place, Reply
from spawnloader._transfer.receive import user_modules
from spawnloader._transfer.reducers import multiprocessing
from spawnloader._transfer.remote import fetching
from spawnloader._transfer.send import fork_hooks, payload, state_replies, subclasses
from spawnloader._transfer.send.definitions import Definitions, Lazy, all_names
from spawnloader._transfer.send.differences import Differences, LateWriter, Pairing
from spawnloader._transfer.send.writer import Program

_HELD = frozenset([type(None), bool, int, float, str, bytes, FunctionType, ModuleType])


@dataclasses.dataclass(frozen=True)
class _Conversation:
    """What a worker has been sent. Workers that have asked the same things share one, and its replies."""

    programs: tuple[Program, ...] = ()  # In the order in which the worker has run them.
    pairing: Pairing | None = None
    settled: dict[int, int] = dataclasses.field(default_factory=dict)
    sent: dict[int, frozenset[Any]] = dataclasses.field(default_factory=dict)
    tried: frozenset[str] = frozenset()


class _Answer(NamedTuple):
    conversation: _Conversation  # With the reply.
    reply: Reply
    writer: LateWriter | None = None
    memory: tuple[Any, ...] = ()  # The program's segment, and then the snapshots of its arrays.
    names: Sequence[str] = ()  # For explain().


class Supplier:
    def __init__(self, dataset: payload.DatasetPayload, workers: int) -> None:
        self._payload, self._workers = dataset, workers
        self._conversations = [_Conversation()]
        self._replies: dict[tuple[Any, ...], Reply] = {}
        self._kept: list[Any] = [state_replies.all_kept()]  # The loader lets go of them before workers ask.
        # Another thread answers.
        self._variables, self._locals = contextvars.copy_context(), class_internals.ThreadLocals()
        self._fork_hooks = [hook for _, hook in fork_hooks.of_the_process()]
        self._modules = {name: sys.modules.get(name) for name in dataset.namespaces}
        self._namespaces = {key: each for key, (each, _) in dataset.code.namespaces.items()}
        self._namespaces |= {id(each): each for each in dataset.namespaces.values()}
        # As they are at iter(). Holding other values would keep alive what the script deletes, such as a model.
        self._globals = {
            key: {name: value for name, value in list(each.items()) if type(value) in _HELD or is_a(value, type)}
            for key, each in self._namespaces.items()
        }
        self.travelled: dict[str, None] = {}  # For explain(): the parts of libraries' state that have been sent.

    def answer(self, number: int, stage: int, what: int | None, arguments: tuple[Any, ...], place: Any) -> Reply:
        """With `what` None, the request is for state: `arguments` holds the hash of the description at `place`,
        and the host's nodes that need all their changes again.
        """
        return self._variables.copy().run(self._answer, number, stage, what, arguments, place)

    def _answer(self, number: int, stage: int, what: int | None, arguments: tuple[Any, ...], place: Any) -> Reply:
        if (key := (number, stage, what, arguments)) not in self._replies:
            conversation, first = self._conversations[number], (*self._payload.bulk, self._payload.program)
            if stage == LOADED and first[-1] not in conversation.programs:
                conversation = dataclasses.replace(conversation, programs=(*conversation.programs, *first))
            with payload.lock, multiprocessing.spawning():
                if what is not None:
                    answer = self._value(conversation, what, arguments)
                elif (number, stage) == (0, BEFORE):
                    answer = self._first_state(arguments, Place(*place), first)
                else:
                    sent = {node: marks for node, marks in conversation.sent.items() if node not in arguments[1]}
                    conversation = dataclasses.replace(conversation, sent=sent)
                    answer = self._state(conversation, stage, Place(*place), () if stage == LOADED else first)
                self._replies[key] = self._accept(answer)
        return self._replies[key]

    def _first_state(self, arguments: tuple[Any, ...], description: Place, unloaded: Sequence[Program]) -> _Answer:
        nodes = frozenset(self._payload.program.native.nodes())
        key = arguments, self._payload.plan.imports.is_light, nodes, self._payload.shared_arrays
        if (kept := state_replies.find(key)) is None:
            answer = self._state(_Conversation(), BEFORE, description, unloaded)
            assert answer.conversation.pairing
            if answer.reply.imports or not (kept := state_replies.keep(key, answer.conversation.pairing, answer)):
                return answer
        self._payload.reusable.append(kept)
        return cast(_Answer, kept.answer)

    def _state(
        self, conversation: _Conversation, stage: int, description: Place, unloaded: Sequence[Program]
    ) -> _Answer:
        libraries = payload.libraries()
        copied = (*conversation.programs, *(() if stage == BEFORE else unloaded))
        pairing = Pairing(
            libraries, snapshots.view_of(description), conversation.settled, copied, self._payload.shared_arrays
        )
        conversation = dataclasses.replace(conversation, pairing=pairing)
        outcome = Differences(pairing, lambda: self._writer(conversation), unloaded, conversation.tried).find(
            conversation.sent
        )
        if outcome.imports:
            conversation = dataclasses.replace(conversation, tried=conversation.tried | outcome.imports)
            return _Answer(conversation, Reply(imports=tuple(sorted(outcome.imports))))
        if stage == BEFORE:
            partners = ((node, pairing.partner_of(node)) for node in self._payload.program.native.nodes())
            settled = {node: partner for node, partner in partners if partner is not None}
            conversation = dataclasses.replace(conversation, settled=settled)
        conversation = dataclasses.replace(conversation, sent=conversation.sent | outcome.sent)
        answer, is_vouched = _Answer(conversation, Reply()), False
        if outcome.changes:
            writer = self._writer(conversation)
            answer = self._write(conversation, writer, [tuple(each) for each in outcome.changes])
            is_vouched = outcome.is_known and not any(map(modules.is_users_definition, writer.code.sent.values()))
        reply = answer.reply._replace(
            counterparts=conversation.settled if stage == BEFORE else None,
            doubts=tuple(dict.fromkeys([*outcome.doubts, *answer.reply.doubts])),
            is_vouched=is_vouched,
            is_complete=outcome.is_complete,
        )
        return answer._replace(reply=reply, names=outcome.names)

    def _value(self, conversation: _Conversation, what: int, arguments: tuple[Any, ...]) -> _Answer:
        writer = self._writer(conversation)
        writer.code.sent_before = self._payload.code.sent
        self._payload.code.sends_subclasses |= what == fetching.SUBCLASSES
        writer.code.sends_subclasses = self._payload.code.sends_subclasses
        value: Any
        if what == fetching.HELD_BACK:
            for action in self._payload.context.before_request:
                action()
            value = self._payload.context.on_request
        elif what == fetching.NAMES:
            key = arguments[0] - 1
            value = all_names(self._namespaces[key])
        elif what == fetching.GLOBALS:
            key, names = arguments[0] - 1, arguments[1]
            values = self._namespaces[key] | self._globals.get(key, {})
            module = writer.code.module_for(self._namespaces[key])
            value = [
                Call(user_modules.bind, module, name, writer.code.lazily(values[name]))
                for name in names
                if name in values
            ]
        elif what == fetching.MODULE:
            value = writer.code.lazily(self._modules[arguments[0]])
        elif what == fetching.ANNOTATIONS:
            value = Definitions().annotations_of(definition_ids.require(arguments[0]))
        elif what == fetching.SUBCLASSES:
            value = Lazy(writer.code.rest)
        elif what == fetching.LIBRARY_OBJECT:
            value = payload.libraries().graph.object(arguments[0])
        else:
            value = self._fork_hooks[arguments[0]]
        answer = self._write(conversation, writer, value)
        lost = (
            f"a {type(each).__qualname__} that a worker fetched does not travel ({why})" for each, why in writer.left
        )
        doubts = (*answer.reply.doubts, *(() if what == fetching.GLOBALS else lost))
        if what == fetching.SUBCLASSES and (pairing := conversation.pairing):
            doubts += tuple(each.text for each in subclasses.doubts(True) if pairing.has_module(each.package))
        return answer._replace(reply=answer.reply._replace(doubts=doubts))

    def _writer(self, conversation: _Conversation) -> LateWriter:
        assert conversation.pairing
        writer = LateWriter(conversation.programs, conversation.pairing, self._payload.plan.imports.is_light)
        writer.code.globals_at_iter, writer.context.shares_memory = self._globals, self._payload.context.shares_memory
        writer.context.attributes_of_local = self._locals.attributes_of
        return writer

    def _write(self, conversation: _Conversation, writer: LateWriter, value: Any) -> _Answer:
        writer.write(value)
        mapped = [each.regions for each in conversation.programs if each not in self._payload.bulk]
        manifest, copies = snapshots.take(writer.context.spans, self._workers, mapped)
        writer.program.regions = manifest.regions
        segment, place = snapshots.share(writer.program.native.program(), "the dataset's Python objects")
        writer.program.native.forget_program()
        writer.code.globals_at_iter = {}  # A kept answer must not keep the script's globals alive.
        conversation = dataclasses.replace(conversation, programs=(*conversation.programs, writer.program))
        reply = Reply(program=place, manifest=manifest, doubts=tuple(map(own_ways.doubt, writer.doubted)))
        return _Answer(conversation, reply, writer, (segment, *copies))

    def _accept(self, answer: _Answer) -> Reply:
        """Notes that a worker of this iterator gets the answer."""
        self.travelled |= dict.fromkeys(answer.names)
        if (writer := answer.writer) is not None:
            self._kept += writer, answer.memory
            self._payload.reusable += answer.memory[1:]
            self._payload.later_programs.append(writer.program)
            self._payload.code.namespaces |= writer.code.namespaces
            self._payload.context.kept += writer.context.kept
            self._payload.code.sent.update(writer.code.sent)
            self._payload.code.sends_subclasses |= writer.code.sends_subclasses
            self._namespaces |= {key: each for key, (each, _) in writer.code.namespaces.items()}
        self._conversations.append(answer.conversation)
        reply = answer.reply._replace(conversation=len(self._conversations) - 1)
        sent = self._payload.program, *self._payload.bulk, *answer.conversation.programs[:-1]
        if reply.manifest and any(snapshots.overlap(each.regions, reply.manifest.regions) for each in sent):
            reply = reply._replace(doubts=(*reply.doubts, "two arrays that share memory are apart in a worker"))
        return reply

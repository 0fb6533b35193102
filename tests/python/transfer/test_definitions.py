"""Each way to define a class or function in a script gives a worker what the trainer has."""

import sys
import textwrap

import pytest

from support import run_as_main

pytestmark = pytest.mark.usefixtures("folder")
IMPORTS = "import abc, collections, contextlib, ctypes, dataclasses, enum, functools, types, typing\n"
# Each ends with an expression, which the trainer and a worker evaluate.
FORMS = {
    "named tuple": """
        class Row(typing.NamedTuple):
            path: str
            label: int = 3
            def twice(self): return self.label * 2
        row = Row("a")
        row, Row("b").twice(), row._replace(label=1), row._asdict(), Row._fields, type(row) is Row, Row.__mro__[1:]
    """,
    "attributes in order": """
        class Base:
            ZEBRA = 0
        class Labels(Base):
            ZEBRA, CAT, APE = 0, 1, 2
        [name for name in vars(Labels) if name.isupper()]
    """,
    "typed dict": """
        class Row(typing.TypedDict, total=False):
            path: str
        class More(Row):
            label: int
        More(path="a"), sorted(More.__required_keys__), sorted(More.__optional_keys__), list(More.__annotations__)
    """,
    "protocol": """
        @typing.runtime_checkable
        class Reader(typing.Protocol):
            def read(self): ...
        class File(Reader):
            def __init__(self, size): self.size = size
            def read(self): return self.size
        class Other:
            read = print
        File(2).read(), isinstance(Other(), Reader), isinstance(3, Reader)
    """,
    "aliases": """
        T, Name = typing.TypeVar("T", bound="Box"), typing.NewType("Name", str)
        class Box(list[T], typing.Generic[T]):
            def first(self: T, other: "Box[int] | None" = None) -> typing.Optional[Name]: return self[0]
        Pair = tuple[Box[int], typing.Literal["a"], int | None, typing.Callable[typing.ParamSpec("P"), int]]
        Box[int]([4]).first(), Name("a"), str(Pair), sorted(typing.get_type_hints(Box.first))
    """,
    "enums": """
        class Split(str, enum.Enum):
            TRAIN = LEARN = "train"
            def short(self): return self[:2]
        class Mode(enum.Flag):
            A, B = enum.auto(), enum.auto()
        class Level(enum.IntEnum):
            LOW = 1
        both = Mode.A | Mode.B
        Split("train").short(), Split["LEARN"] is Split.TRAIN, Split.TRAIN + "!", both, Mode.A in both, Level.LOW + 1
    """,
    "enum with a constructor": """
        class Colour(enum.Enum):
            RED = 0, (255, 0, 0)
            BLUE = 1, (0, 0, 255)
            def __init__(self, label, rgb): self.label, self.rgb = label, rgb
            @classmethod
            def _missing_(cls, value): return cls.RED
        [each.rgb for each in Colour], Colour.BLUE.label, Colour(9).name
    """,
    "enum with its own members": """
        class Kind(int, enum.Enum):
            def __new__(cls, value, title):
                member = int.__new__(cls, value)
                member._value_, member.title = value, title
                return member
            CAT = 4, "cat"
        Kind(4).title, Kind.CAT + 1
    """,
    "dataclasses": """
        @dataclasses.dataclass(slots=True, frozen=True, order=True, kw_only=True)
        class Row:
            label: int
            boxes: list = dataclasses.field(default_factory=list)
        @dataclasses.dataclass
        class Scaled:
            size: int
            factor: dataclasses.InitVar[int] = 2
            def __post_init__(self, factor): self.size *= factor
        row, made = Row(label=1), dataclasses.make_dataclass("Made", ["a"])(1)
        row < Row(label=2), dataclasses.asdict(dataclasses.replace(row, label=4)), Scaled(2).size, made.a
    """,
    "slots": """
        class Row:
            __slots__ = ("a", "__b")
            def __init__(self): self.a, self.__b = 1, 2
            def b(self): return self.__b
        row = Row()
        row.a, row.b(), Row().b()
    """,
    "metaclass": """
        class Counted(abc.ABCMeta):
            names = []
            def __new__(mcs, name, bases, namespace, *, key):
                mcs.names.append(key)
                return super().__new__(mcs, name, bases, namespace)
            def __init__(cls, *args, key):
                super().__init__(*args)
                cls.key = key
            def __len__(cls): return 5
        class Row(metaclass=Counted, key="row"):
            pass
        Counted.names, Row.key, len(Row)
    """,
    "metaclass that reads the body": """
        class Fields(type):
            def __new__(mcs, name, bases, namespace):
                namespace["count"] = len(namespace["fields"])
                return super().__new__(mcs, name, bases, namespace)
        class Row(metaclass=Fields):
            fields = ("a", "b")
        Row.count, type(Row).__name__
    """,
    "descriptors": """
        class Field:
            def __set_name__(self, owner, name): self.name = "_" + name
            def __get__(self, instance, owner): return self if instance is None else getattr(instance, self.name)
            def __set__(self, instance, value): setattr(instance, self.name, value + 1)
        class Row:
            size = Field()
            def add(self, a, b): return a + b
            add_one = functools.partialmethod(add, 1)
            @functools.singledispatchmethod
            def show(self, value): return "any"
            @show.register
            def _(self, value: int): return "int"
            @functools.cache
            def cached(self): return 8
        row = Row()
        row.size = 1
        row.size, row.add_one(2), row.show(1), row.show(""), row.cached()
    """,
    "abstract": """
        class Base(abc.ABC):
            @property
            @abc.abstractmethod
            def size(self): ...
            @classmethod
            def names(cls): return [each.__name__ for each in cls.__subclasses__()]
        class Row(Base):
            size = 2
            class Inner:
                def name(self): return super().__repr__()[:1], __class__.__name__
        Row().size, sorted(Base.__abstractmethods__), Row.Inner().name(), Base.names()
    """,
    "subclasses found by reflection": """
        class Step:
            pass
        class Flip(Step):
            pass
        class Crop(Step):
            pass
        class Centre(Crop):
            pass
        [(each.__name__, len(each.__subclasses__())) for each in Step.__subclasses__()]
    """,
    "structure": """
        class Header(ctypes.Structure):
            _pack_ = 1
            _layout_ = "ms"
            _fields_ = [("size", ctypes.c_uint16), ("name", ctypes.c_char * 3)]
        header = Header(3, b"ab")
        Header.from_buffer_copy(b"\\1\\0xyz").name, header.size, ctypes.sizeof(Header)
    """,
    "decorators": """
        @contextlib.contextmanager
        def opened(): yield 3
        @functools.total_ordering
        class Size:
            def __lt__(self, other): return True
        class Counted:
            def __init__(self, function): functools.update_wrapper(self, function)
            def __call__(self): return self.__wrapped__() + 1
        @Counted
        def one(): return 1
        def method(self): return 6
        holder = types.SimpleNamespace()
        holder.method = types.MethodType(method, holder)
        opened().__enter__(), Size() <= Size(), one(), holder.method()
    """,
}
if sys.version_info >= (3, 12):
    FORMS["type parameters"] = """
        type Labels[T] = list[T]
        class Box[T: int]:
            def first[U](self, items: Labels[U]) -> U: return items[0]
        Box[int]().first([2]), str(Labels[int]), str(Box.__type_params__)
    """


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_definition(form):
    definitions, _, expression = textwrap.dedent(FORMS[form]).strip().rpartition("\n")
    ending = f"look = lambda: repr(({expression}))\nfrom support import in_worker\nseen, own = in_worker(look), look()"
    script = run_as_main(f"{IMPORTS}{definitions}\n{ending}")
    assert script["seen"] == script["own"]

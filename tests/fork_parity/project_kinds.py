"""The kinds of state that generated projects are made of.

A kind has a definition, expressions that read it, and statements that change it. In them:

    $x $y $z   its own names, as the code at that place must spell them
    <int>      a number
    <value>    a constant of any type
    <list>     a list: an earlier one of the project, which is then shared, or a new one
    <call>     a function without arguments: an earlier one of the project, or a new one
    <read>     a reading of any earlier state
    <key>      a string that is unique to this state
    <scope>    `global`, or `nonlocal` inside main()

Any reading must work after any sequence of changes, and its `repr` must hold no address.
"""

import dataclasses
import textwrap

LIBRARIES = (
    *("abc", "argparse", "array", "collections", "contextvars", "copy", "dataclasses", "decimal", "enum", "fractions"),
    *("functools", "heapq", "importlib", "io", "itertools", "logging", "numpy", "operator", "os", "pathlib", "random"),
    *("re", "sys", "threading", "types", "typing", "weakref"),
)


@dataclasses.dataclass
class Kind:
    name: str
    definition: str
    readings: list[str]
    changes: list[str]
    weight: float = 1
    gives: str = ""  # The placeholder that `$x` can fill.
    top_level_only: bool = False


KINDS = {}


def kind(name, definition, readings, changes, **options):
    KINDS[name] = Kind(name, textwrap.dedent(definition).strip(), readings, changes, **options)


# Values and containers.
kind("constant", "$x = <value>", ["$x"], ["$x = <value>", "$x = <read>"], weight=3)
kind("derived", "$x = (<read>, <read>)", ["$x"], ["$x = <read>"], weight=2)
kind("drawn", "$x = random.random()", ["$x"], ["$x = <int>"])
kind(
    "equal_values",
    "$x = 1\n$y = [0.0, (1, 2)]",
    ["$x", "$y"],
    ["$x = True", "$x = 1.0", "$y[0] = -0.0", "$y[1] = (1.0, 2)"],
)
kind(
    "list",
    "$x = [<value>, <value>]",
    ["$x", "(type($x) is list, len($x))"],
    ["$x.append(<value>)", "$x[0] = <value>", "$x.reverse()", "$x = [<value>]", "$x[:] = [<int>, <int>]"],
    weight=4,
    gives="list",
)
kind(
    "dict",
    "$x = {'a': <value>, 'b': <list>, 3: None}",
    ["$x", "list($x)"],
    ["$x['a'] = <value>", "$x[<int>] = <list>", "$x.pop(3, None)", "$x['a'] = $x.pop('a')", "$x['b'].append(<int>)"],
    weight=3,
)
kind(
    "nested",
    "$x = {'p': {'q': [<list>, (<list>, <value>)]}}",
    ["$x", "$x['p']['q'][0] is $x['p']['q'][1][0]"],
    ["$x['p']['q'][1][0].append(<value>)", "$x['p']['r'] = <value>", "$x['p']['q'][0] = $x['p']['q'][1][0]"],
)
kind(
    "alias",
    "$x = [<int>]\n$y = [<int>]",
    ["($x, $y, $x is $y)"],
    ["$y = $x", "$y = list($x)", "$x.append(<int>)", "$y.append(<int>)"],
)
kind("cycle", "$x = {'n': <int>}\n$x['self'] = $x", ["($x['self']['n'], $x['self'] is $x)"], ["$x['n'] = <int>"])
kind(
    "set",
    "$x = {<int> * 8, <int> * 8, <int> * 64, 'ka', 'lo'}",
    ["list($x)"],
    ["$x.add(<int> * 32)", "$x.discard('ka')", "$x.update(range(0, 400, 16))", "$x.difference_update(range(0, 350))"],
)
kind("frozenset", "$x = frozenset([<int> * 8, <int> * 8, 0, 'mi'])", ["list($x)"], ["$x = $x | {<int> * 16}"])
kind("deque", "$x = collections.deque([<int>], 3)", ["$x"], ["$x.append(<value>)", "$x.rotate()"])
kind(
    "defaultdict",
    "$x = collections.defaultdict(<call>)",
    ["(dict($x), $x[<int>])"],
    ["$x[<int>] = <value>", "$x.default_factory = <call>", "$x.clear()"],
)
kind(
    "ordered",
    "$x = collections.OrderedDict(a=<int>, b=<list>)\n$y = collections.Counter('abb')",
    ["list($x.items())", "$y.most_common()"],
    ["$x.move_to_end('a')", "$x.move_to_end('b')", "$x['c'] = <value>", "$y.update('cca')"],
)
kind(
    "views",
    "$x = {'a': <int>}\n$y = types.MappingProxyType($x)\n$z = collections.ChainMap({}, $x)",
    ["dict($y)", "sorted($z.items())"],
    ["$x['a'] = <int>", "$x['b'] = <int>", "$z['c'] = <int>"],
)
kind(
    "buffers",
    "$x = bytearray(b'abc')\n$y = array.array('i', [<int>])",
    ["$x", "$y.tolist()"],
    ["$x[1] = <int>", "$y.append(<int>)"],
)
kind(
    "array",
    "$x = numpy.arange(6) * <int>\n$y = $x[::2]",
    ["$x.tolist()", "$y.tolist()"],
    ["$x[2] = <int>", "$y[0] = <int>", "$x = $x + 1"],
)
kind("heap", "$x = [<int>]", ["$x"], ["heapq.heappush($x, <int>)"], weight=0.5)
kind(
    "namespace",
    "$x = types.SimpleNamespace(a=<value>, b=<list>)\n$y = argparse.Namespace(c=$x)",
    ["vars($x)", "$y.c.a", "getattr($y, 'd', None)"],
    ["$x.a = <value>", "$y.c.b.append(<int>)", "setattr($y, 'd', <value>)", "vars($x).update(e=<int>)"],
)
kind(
    "standard_values",
    "$x = [decimal.Decimal(<int>), fractions.Fraction(<int>, 7), pathlib.PurePosixPath('a'), re.compile('a+')]",
    ["$x"],
    ["$x[0] += 1", "$x[2] /= 'b'", "$x[3] = re.compile('b<int>', re.I)"],
)
kind(
    "sentinel", "$x = object()\n$y = {'a': $x}", ["$y['a'] is $x"], ["$y['a'] = None", "$y['a'] = $x", "$x = object()"]
)
kind(
    "optional_name",
    "$x = <int>\ndef $y():\n    return globals().get('<key>', 'absent')\n"
    "def $z(value):\n    if value % 3:\n        globals()['<key>'] = value\n"
    "    else:\n        globals().pop('<key>', 0)\n"
    "$z($x)",
    ["$y()"],
    ["$z(<int>)"],
)

# Objects whose state is inside a native type.
kind("counter", "$x = itertools.count(<int>)", ["next($x)"], ["next($x)"])
kind(
    "iterator",
    "$x = iter(list(range(<int>, 900)))\n$y = itertools.cycle('abc')",
    ["next($x)", "next($y)"],
    ["next($x)", "next($y)"],
)
kind("generator", "$x = random.Random(<int>)", ["$x.random()"], ["$x.seed(<int>)", "$x.random()"])
kind(
    "numpy_generator",
    "$x = numpy.random.RandomState(<int>)",
    ["$x.rand()"],
    ["$x.seed(<int>)", "$x.rand()"],
    weight=0.5,
)
kind(
    "text_buffer", "$x = io.StringIO()", ["($x.getvalue(), $x.tell())"], ["$x.write('<int>')", "$x.seek(0)"], weight=0.5
)
kind("context_variable", "$x = contextvars.ContextVar('v', default=<int>)", ["$x.get()"], ["$x.set(<value>)"])
kind("thread_local", "$x = threading.local()", ["getattr($x, 'a', None)"], ["$x.a = <value>"])
kind(
    "locked",
    """
    $x = threading.Lock()
    $y = [<int>]
    def $z():
        with $x:
            return list($y)
    """,
    ["$z()"],
    ["$y.append(<int>)"],
)
kind(
    "logger",
    "$x = logging.getLogger('<key>')",
    ["($x.level, $x.isEnabledFor(20), $x is logging.getLogger('<key>'))"],
    ["$x.setLevel(<int>)"],
    weight=0.5,
)
kind(
    "environment",
    "$x = os.environ.get('<key>')",
    ["($x, os.environ.get('<key>'))"],
    ["os.environ['<key>'] = '<int>'"],
    weight=0.1,
)

# Functions.
kind(
    "function",
    "def $x():\n    return <read>",
    ["$x()"],
    ["$x = <call>", "$x = (lambda inner: functools.wraps(inner)(lambda: [inner(), <int>]))($x)"],
    weight=3,
    gives="call",
)
kind(
    "defaults",
    "def $x(a=<read>, b=<list>, *, c=<value>):\n    return a, list(b), c",
    ["$x()", "$x(1, c=2)"],
    ["$x.__defaults__ = (<value>, <list>)", "$x.__kwdefaults__['c'] = <value>", "$x.__defaults__[1].append(<int>)"],
    weight=2,
    gives="call",
)
kind(
    "mutable_default",
    "def $x(item=None, seen=[]):\n    seen.append(item)\n    return list(seen)",
    ["$x()"],
    ["$x(<value>)"],
)
kind(
    "function_attribute",
    "def $x():\n    return $x.a\n$x.a = <value>",
    ["$x()", "($x.__doc__, $x.__name__)"],
    ["$x.a = <value>", "$x.a = <list>", "$x.__doc__ = '<int>'"],
    gives="call",
)
kind(
    "global_setter",
    "$z = <value>\ndef $x():\n    return $z\ndef $y(value):\n    <scope> $z\n    $z = [value, <int>]",
    ["$x()", "$z"],
    ["$y(<value>)"],
    weight=2,
    gives="call",
)
kind(
    "lazy_global",
    "$z = None\ndef $x():\n    <scope> $z\n    if $z is None:\n        $z = [<read>]\n    return $z",
    ["$x()"],
    ["$x()", "$x().append(<int>)", "$z = None"],
)
kind(
    "closure",
    """
    def $z(total):
        def get():
            return total
        def add(amount):
            nonlocal total
            total += amount
        return get, add
    $x, $y = $z(<int>)
    """,
    ["$x()"],
    ["$y(<int>)"],
    weight=2,
    gives="call",
)
kind(
    "lambdas",
    "$x = [lambda k=k: (k, <read>) for k in range(2)]",
    ["[f() for f in $x]"],
    ["$x.append(<call>)", "$x.reverse()"],
)
kind(
    "cache",
    "@functools.lru_cache(maxsize=None)\ndef $x(key=0):\n    return [key, <read>]",
    ["$x()", "$x(1)", "$x.cache_info().currsize"],
    ["$x()", "$x(1).append(<int>)", "$x.cache_clear()"],
    weight=2,
)
kind(
    "bounded_cache",
    "$y = itertools.count()\n@functools.lru_cache(maxsize=2)\ndef $x(key):\n    return key, next($y)",
    ["[$x(1), $x(3)]", "$x(2)"],
    ["$x(1)", "$x(2)", "$x(3)"],
)
kind(
    "memoized",
    """
    def $y(function):
        known = {}
        @functools.wraps(function)
        def wrapper(key):
            if key not in known:
                known[key] = function(key)
            return known[key]
        return wrapper
    @$y
    def $x(key):
        return [key, <read>]
    """,
    ["$x(0)", "$x(1)"],
    ["$x(0)", "$x(1).append(<int>)"],
)
kind(
    "partial",
    "$x = functools.partial(lambda f, a, b: (f(), list(a), b), <call>, <list>, b=<value>)\n$y = operator.itemgetter(1)",
    ["$x()", "$y($x())"],
    ["$x.keywords['b'] = <value>", "$x.args[1].append(<int>)", "$y = operator.itemgetter(2, 0)"],
    gives="call",
)
kind(
    "dispatch",
    "@functools.singledispatch\ndef $x(item):\n    return <value>",
    ["[$x(1), $x('a'), $x(True)]"],
    ["$x.register(int, lambda item: <value>)", "$x.register(str)(lambda item: <read>)", "$x(1)"],
)
kind(
    "table",
    """
    $x = {}
    def $y(name):
        def add(function):
            $x[name] = function
            return function
        return add
    $y('a')(<call>)
    """,
    ["{name: f() for name, f in $x.items()}"],
    ["$y('a')(<call>)", "$y('b<int>')(<call>)"],
    weight=2,
)
kind(
    "evaluated",
    "$z = <value>\ndef $x(text='$z'):\n    return eval(text)",
    ["$x()"],
    ["$z = <value>"],
    top_level_only=True,
)
kind(
    "bound_builtin",
    "$x = {'a': <int>}\n$y = $x.get\n$z = $x.update",
    ["$y('a')", "$x"],
    ["$z(a=<int>)", "$x['a'] = <int>"],
)

# Classes.
kind(
    "class_attribute",
    "class $x:\n    a = <read>\n    b = <list>\nclass $y($x):\n    pass",
    ["($x.a, $y.a, $y().b)", "hasattr($y, 'c')"],
    ["$x.a = <value>", "$y.a = <value>", "$y.b.append(<int>)", "$x.c = 1", "'a' in vars($y) and delattr($y, 'a')"],
    weight=3,
)
kind(
    "methods",
    """
    class $x:
        a = <int>
        def f(self):
            return self.a, <read>
        @classmethod
        def g(cls):
            return cls.a
        @staticmethod
        def h():
            return <value>
        @property
        def p(self):
            return -self.a
    class $y($x):
        def f(self):
            return [super().f()]
    $z = $y()
    """,
    ["$z.f()", "($y.g(), $z.h(), $z.p)", "(isinstance($z, $x), type($z) is $y)"],
    [
        "$x.f = lambda self: (self.a, <int>)",
        "$x.g = classmethod(lambda cls: cls.a + <int>)",
        "$x.h = staticmethod(<call>)",
        "$y.p = property(lambda self: <value>)",
        "$z.a = <int>",
        "$z.f = types.MethodType(lambda self: self.a * 2, $z)",
        "$z.__class__ = $x",
        "$z = type('Made', ($y,), {'a': <int>})()",
    ],
    weight=3,
)
kind(
    "instance",
    """
    class $y:
        def __init__(self, a):
            self.a, self.b, self.__c = a, <list>, 0
        def step(self):
            self.__c += 1
            return self.a, self.__c
    $z = $y(<value>)
    $x = $z.step
    """,
    ["$x()", "$z.b", "$x.__self__ is $z"],
    ["$z.a = <value>", "$x()", "$z.b.append(<int>)", "$z = $y(<int>)", "$z = copy.copy($z)"],
    weight=2,
)
kind(
    "operators",
    "class $y:\n    def __len__(self):\n        return 1\n$x = $y()",
    ["(len($x), callable($x))"],
    ["$y.__len__ = lambda self: <int>", "$y.__call__ = lambda self: 0"],
)
kind(
    "slots",
    "class $y:\n    __slots__ = ('a', 'b')\n$x = $y()\n$x.a = <list>",
    ["($x.a, getattr($x, 'b', 'unset'), hasattr($x, '__dict__'))"],
    ["$x.b = <value>", "$x.a.append(<int>)", "hasattr($x, 'b') and delattr($x, 'b')"],
)
kind(
    "dataclass",
    """
    @dataclasses.dataclass
    class $y:
        a: int = <int>
        b: list = dataclasses.field(default_factory=lambda: [<read>])
        c: typing.ClassVar[int] = 0
    $x = $y()
    """,
    ["dataclasses.asdict($x)", "(vars($y()), $y.c, $x == $y())", "dataclasses.replace($x, a=0).b"],
    ["$x.a = <int>", "$x.b.append(<value>)", "$y.c = <int>", "$x = $y(<int>)"],
    weight=2,
)
kind(
    "frozen_dataclass",
    "@dataclasses.dataclass(frozen=True, slots=True)\nclass $y:\n    a: int = <int>\n$x = {$y(): <int>}",
    ["[(key.a, $x[$y(key.a)]) for key in $x]"],
    ["$x[$y(<int>)] = <value>"],
)
kind(
    "named_tuple",
    "$y = collections.namedtuple('$y', 'a b', defaults=[<int>])\n"
    "class $z(typing.NamedTuple):\n    c: int = <int>\n$x = $y(<list>, $z())",
    ["($x.a, $x.b.c, type($x) is $y)", "$y(0)._asdict()"],
    ["$x = $x._replace(b=$z(<int>))", "$x.a.append(<int>)", "$y.__new__.__defaults__ = (<int>,)"],
)
kind(
    "enum",
    """
    class $y(enum.Enum):
        A = <int>
        B = 'b'
        C = 'b'
        def f(self):
            return self.name, getattr(self, 'extra', None)
    $x = $y.A
    $z = {$y.B: <int>}
    """,
    ["($x.f(), $x is $y.A, $y('b') is $y.C)", "[$z.get(member) for member in $y]"],
    ["$x = $y.B", "$y.A.extra = <value>", "$z[$y.A] = <value>"],
    weight=2,
)
kind(
    "flag",
    "$y = enum.IntFlag('$y', 'A B C')\n$x = $y.A",
    ["(int($x), $y.B in $x, $x is $y(int($x)))"],
    ["$x = $x | $y.B", "$x = $x ^ $y.C"],
)
kind(
    "subclass_hook",
    """
    class $x:
        known = []
        def __init_subclass__(cls, tag=0):
            $x.known.append((cls, tag))
    class $y($x, tag=<int>):
        pass
    """,
    ["[(cls.__name__, tag) for cls, tag in $x.known]", "$x.known[0][0] is $y"],
    ["type('Made<int>', ($x,), {}, tag=<int>)"],
)
kind(
    "subclasses",
    "class $x:\n    a = 0\nclass $y($x):\n    a = <int>\n$z = []",
    ["[cls.a for cls in $x.__subclasses__()]"],
    ["$z.append(type('Made', ($x,), {'a': <int>}))", "$y.a = <int>"],
    weight=0.5,
)
kind(
    "metaclass",
    """
    class $y(type):
        made = {}
        def __call__(cls, *arguments):
            if cls not in $y.made:
                $y.made[cls] = super().__call__(*arguments)
            return $y.made[cls]
    class $x(metaclass=$y):
        def __init__(self, a=<int>):
            self.a = a
    """,
    ["($x().a, $x() is $x())"],
    ["$x(<value>)", "$x().a = <value>", "$y.made.clear()"],
)
kind(
    "single_instance",
    """
    class $x:
        only = None
        def __new__(cls):
            if cls.only is None:
                cls.only = super().__new__(cls)
                cls.only.a = <int>
            return cls.only
    $y = [None]
    """,
    ["($x().a, $y[0] is $x())"],
    ["$x().a = <value>", "$y[0] = $x()", "$x.only = None"],
)
kind(
    "shared_dict",
    "class $y:\n    state = {'a': <int>}\n    def __init__(self):\n        self.__dict__ = self.state\n$x = $y()",
    ["($x.a, $y().a)"],
    ["$x.a = <value>", "$y().a = <value>"],
    weight=0.5,
)
kind(
    "abstract",
    "class $x(abc.ABC):\n    @abc.abstractmethod\n    def f(self): ...\nclass $y:\n    pass",
    ["(issubclass($y, $x), isinstance(1, $x), sorted($x.__abstractmethods__))"],
    ["$x.register($y)", "$x.register(int)"],
)
kind(
    "cached_property",
    "class $y:\n    @functools.cached_property\n    def a(self):\n        return [<read>]\n$x = $y()",
    ["$x.a"],
    ["$x.a.append(<int>)", "vars($x).pop('a', None)"],
)
kind(
    "descriptor",
    """
    class $z:
        def __set_name__(self, owner, name):
            self.values = weakref.WeakKeyDictionary()
        def __get__(self, instance, owner):
            return self if instance is None else self.values.get(instance, <int>)
        def __set__(self, instance, value):
            self.values[instance] = value
    class $y:
        a = $z()
    $x = $y()
    """,
    ["($x.a, $y().a)"],
    ["$x.a = <value>"],
)
kind(
    "weak_reference",
    "class $z:\n    a = 0\n$y = $z()\n$x = weakref.ref($y)",
    ["$x().a", "$x() is $y"],
    ["$y.a = <int>"],
    weight=0.5,
)
kind(
    "attribute_dict",
    """
    class $y(dict):
        __setattr__ = dict.__setitem__
        def __getattr__(self, name):
            return self[name]
    $x = $y(a=<value>, b=$y(c=<list>))
    """,
    ["($x.a, $x.b.c)", "dict($x)"],
    ["$x.a = <value>", "$x.b.c.append(<int>)", "$x.b.d = <int>"],
)
kind(
    "self_dict",
    "class $y(dict):\n    def __init__(self, **items):\n        super().__init__(items)\n        self.__dict__ = self\n"
    "$x = $y(a=<value>)",
    ["($x.a, $x['a'])"],
    ["$x.a = <value>", "$x['a'] = <value>"],
)
kind(
    "builtin_subclass",
    "class $y(list):\n    def __init__(self, tag):\n        self.tag = tag\nclass $z(str):\n    pass\n$x = $y($z('a'))",
    ["(list($x), $x.tag, vars($x.tag), type($x.tag) is $z)"],
    ["$x.append(<value>)", "$x.tag.b = <int>"],
)
kind(
    "forwarding",
    """
    class $y:
        def __init__(self, inner):
            self.inner = inner
        def __getattr__(self, name):
            return getattr(self.inner, name)
    $x = $y(<list>)
    """,
    ["$x.copy()"],
    ["$x.append(<int>)"],
)
kind(
    "exception",
    "class $y(Exception):\n    def __init__(self, a, b):\n        super().__init__(a)\n        self.b = b\n"
    "$x = $y(1, 2)",
    ["($x.args, $x.b, isinstance($x, $y))"],
    ["$x.b = <value>", "$x = $y(<int>, <value>)"],
    weight=0.5,
)
kind(
    "generic",
    "$z = typing.TypeVar('$z')\nclass $y(typing.Generic[$z]):\n    a: typing.Literal[1, 2] = <int>\n$x = $y[int]()",
    ["($x.a, $y[str]().a, typing.get_args($y.__annotations__['a']))"],
    ["$x.a = <int>", "$y.a = <int>"],
    weight=0.5,
)

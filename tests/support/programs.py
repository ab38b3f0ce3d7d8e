"""A Hypothesis strategy for programs: a random kernel, launched several times on shared arrays.

The kernel is `k(out, own, a, b, sums, place, s, n)`. It writes `out` and `own` only at its own
cell, or column of cells; reads `a` and `b` nearby or through `place`; and adds to `sums`.
"""

from dataclasses import dataclass

from hypothesis import strategies as st

HALO, LEVELS, ARRAYS = 2, 3, 4


@dataclass
class Program:
    source: str
    shape: tuple
    columns: bool  # whether arrays have a leading axis that the kernel loops over
    aliased: bool  # whether `out` and `own`, and `a` and `b`, are each one array
    static: bool
    launches: list  # the arrays in the four places, `n`, and the ranges
    steps: int
    snapshots: int | None
    seed: int

    def __repr__(self):
        settings = {name: value for name, value in vars(self).items() if name != "source"}
        return f"\n{self.source}\n{settings}"


class _Writer:
    """A `regular` kernel has only such loops as the items of a row can run in step."""

    def __init__(self, random, ndim, columns, regular):
        self.random, self.columns, self.regular = random, columns, regular
        self.levels = []  # loop counters, and offsets from them, that are valid levels
        self.items = ["j", "i"][-ndim:]
        self.counters, self.loops, self.names = [], 0, ["x", "y"]

    def pick(self, *options):
        return self.random.choice(options)

    def cell(self, items=None):
        levels = ["0", "1", "2", *(f"{k} % {LEVELS}" for k in self.counters * 3)]
        levels += self.levels * 8
        return ", ".join([self.pick(*levels)] * self.columns + (items or self.items))

    def nearby(self):
        def on_axis(i):
            near = f"{i} + {self.random.randint(-1, 1)}"
            if self.regular and self.counters:
                return near
            return self.pick(near, near, near, near, "0", f"place[{i} + 1]", f"({i} * 2) % 3")

        return self.cell([on_axis(i) for i in self.items])

    def number(self, depth=2):
        if depth == 0 or self.random.random() < 0.2:
            return self.pick(
                *self.names,
                "s",
                self.pick("0.75", "2", "i * 0.25", *self.counters),
                f"a[{self.nearby()}]",
                f"b[{self.nearby()}]",
                f"{self.pick('own', 'out')}[{self.cell()}]",
            )
        return self.combined(self.number(depth - 1), self.number(depth - 1))

    def combined(self, p, q):
        return self.pick(
            f"({p} + {q})",
            f"({p} - {q})",
            f"({p} * {q})",
            f"({p} * {q})",
            f"({p} / (1.5 + math.cos({q})))",
            f"math.sqrt(1 + {p} * {p})",
            f"abs({p})",
            f"{self.pick('max', 'min')}({p}, {q})",
            f"max({p}, {q}, 0.5)",
            f"({p} if {self.condition()} else {q})",
            q if self.regular else f"helper({p}, {q}, n)",
        )

    def bounded(self):
        """Keeps values small, so that no loop overflows."""
        return f"math.{self.pick('sin', 'atan')}({self.number()})"

    def condition(self):
        compared = f"{self.number(0)} {self.pick('<', '>')} {self.random.uniform(-0.7, 0.9):.3f}"
        whole = self.pick("i % 2 == 0", "n > 1", "i < 2", *(f"{k} == 1" for k in self.counters))
        return self.pick(
            compared, compared, whole, f"{whole} and {compared}", f"not ({compared} or {whole})"
        )

    def block(self, depth):
        return [
            "    " + line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(depth)
        ]

    def statement(self, depth):
        kinds = ["assign", "assign", "store", "store", "update", "add", "swap", "exit"]
        kind = self.pick(*kinds, *(["if", "if", "for", "for", "while"] if depth else []))
        if self.regular and (kind == "while" or (kind == "exit" and self.counters)):
            kind = "for" if depth else "store"
        target = f"{self.pick('out', 'own')}[{self.cell()}]"
        bin = "1" if self.regular and self.counters else self.pick("0", "place[i + 1]", "i % 3")
        if kind == "if":
            otherwise = ["else:", *self.block(depth - 1)] if self.pick(True, False) else []
            return [f"if {self.condition()}:", *self.block(depth - 1), *otherwise]
        if kind in ("for", "while"):
            return self.loop(kind, depth)
        if kind == "exit":
            leave = self.pick("return", *(["break", "continue"] * 2 if self.counters else []))
            return [f"if {self.condition()}:", f"    {leave}"]
        return [
            {
                "assign": f"{self.pick(*self.names)} = {self.bounded()}",
                "store": f"{target} = {self.bounded()}",
                "update": f"{target} {self.pick('*=', '+=', '-=')} {self.bounded()}",
                "add": f"atomic_add(sums, {bin}, {self.bounded()})",
                "swap": "x, y = y, x",
            }[kind]
        ]

    def loop(self, kind, depth):
        self.loops += 1
        k = f"k{self.loops}"
        bounds = self.pick("n", "n + 1", "n, -1, -1", "1, 2 * n, 2", "2", "i % 3", "9")
        levels = []
        if self.regular and self.random.random() < 0.8:
            bounds, *levels = self.pick(
                ("3", k),
                ("1, 3", k, f"{k} - 1"),
                ("1, -1, -1", k, f"{k} + 1"),
                ("place[i + 1], 3", k),
                ("2, i % 4 - 1, -1", k),
            )
        head = [f"for {k} in range({bounds}):"]
        if kind == "while":
            head = [f"{k} = 0", f"while {k} < 3 and ({self.condition()}):", f"    {k} += 1"]
        self.counters.append(k)
        outer, self.levels = self.levels, self.levels + levels
        body = self.block(depth - 1)
        self.levels = outer
        self.counters.pop()
        return head + body

    def kernel(self):
        body = [f"    {', '.join(self.items)} = index()", f"    x, y = a[{self.nearby()}], s"]
        body += ["    " + line for line in self.loop("for", 2)] * self.regular
        body += [*self.block(2), f"    out[{self.cell()}] = x * y + {self.bounded()}"]
        return "\n".join(
            [_HELPER, "@kernel", "def k(out, own, a, b, sums, place, s, n):", *body, ""]
        )


class _StencilWriter(_Writer):
    """No loops, but helpers that neighbouring cells share, so that the kernel runs in stages."""

    def __init__(self, random, ndim, columns):
        super().__init__(random, ndim, columns, regular=True)
        self.items = ["m", "j", "i"][-ndim:]
        self.callee, self.shifts = None, (0,)

    def shifted(self):
        return [f"{i} + {self.pick(*self.shifts)}" for i in self.items]

    def number(self, depth=2):
        if depth and self.random.random() > 0.2:
            return self.combined(self.number(depth - 1), self.number(depth - 1))
        shared = [f"{self.callee}(a, b, s, n, {', '.join(self.shifted())})"] * 4
        loads = [f"{self.pick('a', 'b')}[{self.cell(self.shifted())}]"] * 2
        own = [f"own[{self.cell()}]", *self.names] if self.callee == "flux" else []
        return self.pick("s", "i * 0.25", *loads, *own, *(shared if self.callee else []))

    def statement(self, depth):
        return super().statement(0) if self.pick(0, 1) or not depth else self.branch(depth)

    def branch(self, depth):
        return [f"if {self.condition()}:", *self.block(depth - 1)]

    def kernel(self):
        lines, items = [], ", ".join(self.items)
        for name, shifts in (("inner", (-1, 0)), ("flux", (0, 1))):
            result = f"{self.bounded()} + {self.number(0)}"
            lines += [f"def {name}(a, b, s, n, {items}):", f"    return {result}"]
            self.callee, self.shifts = name, shifts
        lines += ["@kernel", "def k(out, own, a, b, sums, place, s, n):", f"    {items} = index()"]
        lines += ["    x, y = s, 0.5", *self.block(2)]
        lines.append(f"    out[{self.cell()}] = x * y + {self.bounded()} - {self.bounded()}")
        return "\n".join([*lines, ""])


_HELPER = """\
def helper(p, q, n):
    for _ in range(n):
        if p > 0.31:
            return p * q
        p = math.cos(p + q)
    return p - q
"""


@st.composite
def programs(draw):
    random = draw(st.randoms(use_true_random=True))
    shape = random.choice([(5,), (9,), (3, 4), (4, 3), (2, 7)])
    style = random.choice(["any", "any", "regular", "stencil"])
    shape = random.choice([shape, shape, (2, 3, 2)]) if style == "stencil" else shape
    columns, aliased = random.random() < 0.5 and len(shape) < 3, random.random() < 0.3
    static, launches, ranges = random.random() < 0.5, [], None
    for _ in range(random.randint(2, 3)):
        # Each static range is another compilation, so those programs keep to one.
        if ranges is None or not static:
            starts = [random.randint(-1, 1) for _ in shape]
            ranges = [
                range(s, random.randint(s + 1, n + 1)) for s, n in zip(starts, shape, strict=True)
            ]
        out, own, a, b = random.sample(range(ARRAYS), 4)
        launches.append(
            ((out, out, a, a) if aliased else (out, own, a, b), random.randint(0, 3), ranges)
        )
    if style == "stencil":
        writer = _StencilWriter(random, len(shape), columns)
    else:
        writer = _Writer(random, len(shape), columns, style == "regular")
    return Program(
        source=writer.kernel(),
        shape=shape,
        columns=columns,
        aliased=aliased,
        static=static,
        launches=launches,
        steps=random.randint(1, 3),
        snapshots=random.choice([None, 1, 2]),
        seed=random.randrange(1000),
    )

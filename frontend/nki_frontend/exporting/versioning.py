"""Loop versioning: a fast form for the sizes that suit it, and a plain one for the rest.

```python
assert rows % 2 == 0         # no such assertion            if rows % 2 == 0:
for i in range(rows // 2):   for i in range(rows):    ->        for i in range(rows // 2): ...
    ...                          ...                        else:
                                                                for i in range(rows): ...
```

Each form runs only where all its own assertions hold, so each is as right as it was alone.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nki_frontend.exporting.generalising import Generalised
from nki_lowering.export import syntax


def versioned(fast: Generalised, plain: Generalised) -> Generalised | None:
    """None unless the two read their sizes alike. Their trees are used up otherwise."""
    (*ours, quick), (*theirs, slow) = fast.tree.body, plain.tree.body
    assert isinstance(quick, ast.FunctionDef)
    assert isinstance(slow, ast.FunctionDef)
    (our_head, our_body), (their_head, their_body) = _halves(quick), _halves(slow)
    if _texts(_unasserted([*ours, *our_head])) != _texts(_unasserted([*theirs, *their_head])):
        return None
    known = _texts(_conditions(their_head))
    tests = [test for test in _conditions(our_head) if ast.dump(test) not in known]
    if not tests:
        return None
    # Both mostly begin by allocating the results, and end by returning them.
    start = _shared(our_body[:-1], their_body[:-1])
    stop = -_shared(our_body[:start:-1], their_body[:start:-1]) or None
    choice = ast.If(syntax.all_of(tests), our_body[start:stop], their_body[start:stop])
    slow.body = [*their_head, *their_body[:start], choice, *(their_body[stop:] if stop else ())]
    note = f"where `{ast.unparse(choice.test)}`, it runs a faster form of its loops"
    pairs = itertools.zip_longest(fast.others, plain.others)
    others = filter(None, itertools.chain.from_iterable(pairs))
    return replace(plain, notes=[*plain.notes, note], others=others)


def _halves(function: ast.FunctionDef) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Up to the last assertion, and the work."""
    ends = (at + 1 for at, one in enumerate(function.body) if isinstance(one, ast.Assert))
    end = max(ends, default=0)
    return function.body[:end], function.body[end:]


def _unasserted(statements: Iterable[ast.stmt]) -> list[ast.stmt]:
    return [one for one in statements if not isinstance(one, ast.Assert)]


def _conditions(statements: Iterable[ast.stmt]) -> list[ast.expr]:
    conditions: list[ast.expr] = []
    for statement in statements:
        match statement:
            case ast.Assert(ast.BoolOp(ast.And(), parts)):
                conditions += parts
            case ast.Assert(test):
                conditions.append(test)
    return conditions


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    return list(map(ast.dump, nodes))


def _shared(ours: Sequence[ast.stmt], theirs: Sequence[ast.stmt]) -> int:
    """How many statements both begin with."""
    pairs = zip(_texts(ours), _texts(theirs), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

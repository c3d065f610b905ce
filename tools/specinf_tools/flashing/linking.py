"""Links the firmware's modules into one, for a board that is short of heap.

Even when its bytecode stays in ROMFS, each module takes heap for its globals and its table of names, and each
distinct name takes a place in MicroPython's own table. So the linker

- puts each module's statements where it is first imported, and renames the globals that then clash;
- writes in the value of each global that is a number, a string or bytes;
- numbers the variables of functions, whose names only a call by keyword needs;
- leaves out each definition that nothing names.

It takes the plain Python that the firmware is written in, and refuses whatever those steps could change, such
as a global that is bound twice, or an attribute whose name is computed.
"""

import ast
import builtins
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, TypeGuard

# What compat.py comes to on MicroPython, whose compiler knows the rest of its names by their spelling.
_COMPAT = {
    "specinf_node.compat": """\
from micropython import heap_lock, heap_unlock
from time import ticks_add, ticks_diff
def as_items(buffer, typecode):
    return buffer
"""
}
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
_PURE_DECORATORS = ("micropython.", "staticmethod", "classmethod", "property")
_Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp


class _Symbol(NamedTuple):
    module: str
    name: str | None  # None for the module itself


def link(
    sources: Mapping[str, str], root: str, apart: Collection[str], kept: Collection[str]
) -> dict[str, str]:
    """From sources, by their modules' names, to that of `root` with all the others in it but those `apart`.

    Those stay modules of their own, and may take only constants from the rest. `kept` names the functions of
    `root`, and the methods, that only other programs call. Line numbers do not survive.
    """
    linker = _Linker({**sources, **_COMPAT}, apart)
    for name in kept:
        linker.flat_name(_Symbol(root, name), name)
    whole = linker.statements(root)
    bodies = {module: linker.statements(module) for module in apart if module in sources}
    used_apart = _attributes(_walk(statement for body in bodies.values() for statement in body))
    bodies[root] = _with_builtins(_without_unused(whole, kept, used_apart))
    return {module: "\n".join(map(ast.unparse, body)) for module, body in bodies.items()}


class _Linker(ast.NodeTransformer):
    """Rewrites statements of `_module` for the one namespace."""

    def __init__(self, sources: Mapping[str, str], apart: Collection[str]) -> None:
        self._merged = sources.keys() - apart
        self._bodies = {module: self._parse(source) for module, source in sources.items()}
        self._globals = {module: self._symbols(module) for module in sources}
        for module in sources:
            self._check(module)
        nodes = _walk(statement for body in self._bodies.values() for statement in body)
        self._keywords = {"self", *(node.arg or "" for node in nodes if isinstance(node, ast.keyword))}
        keys = (key for node in nodes if isinstance(node, ast.Dict) for key in node.keys)  # for `**`
        self._keywords |= {str(key.value) for key in keys if isinstance(key, ast.Constant)}
        self._flat_names: dict[_Symbol, str] = {}
        self._constants: dict[_Symbol, object] = {}
        self._placed: set[str] = set()
        self._module = ""
        self._locals: dict[str, str] = {}  # of the functions around a node, with their new names
        self._members: Collection[str] = ()  # of the class that a node is directly in

    def statements(self, module: str) -> list[ast.stmt]:
        """The module's, with those of each module that it is the first to import."""
        body: dict[object, ast.stmt] = {}
        for owner, statement in list(self._in_order(module)):  # all the constants are known first
            self._module = owner
            key = ast.unparse(statement) if self._imports(statement) else statement
            body[key] = self.visit(statement)
        return list(body.values())

    def flat_name(self, symbol: _Symbol, name: str) -> str:
        if symbol not in self._flat_names:
            while name in self._keywords or name in self._flat_names.values() or hasattr(builtins, name):
                name += "_"
            self._flat_names[symbol] = name
        return self._flat_names[symbol]

    # Modules

    def _parse(self, source: str) -> list[ast.stmt]:
        """Without what only type checkers read. A function's imports of merged modules move to the end."""
        body = [
            each
            for statement in ast.parse(source).body
            for each in (statement.orelse if is_for_types(statement) else [statement])
        ]
        late = []
        for node in _walk(body):
            for block in (getattr(node, field, None) for field in ("body", "orelse")):
                for at, statement in enumerate(block if isinstance(block, list) else ()):
                    if any(symbol.module in self._merged for symbol in self._imports(statement).values()):
                        late.append(statement)
                        block[at] = ast.Pass()  # type: ignore[index]
        return body + late

    def _imports(self, statement: ast.AST) -> dict[str, _Symbol]:
        if isinstance(statement, ast.Import):
            return {each.asname or each.name: _Symbol(each.name, None) for each in statement.names}
        if not isinstance(statement, ast.ImportFrom):
            return {}
        symbols = {}
        for each in statement.names:
            whole = f"{statement.module}.{each.name}"
            symbol = (
                _Symbol(whole, None) if whole in self._merged else _Symbol(f"{statement.module}", each.name)
            )
            symbols[each.asname or each.name] = symbol
        return symbols

    def _symbols(self, module: str) -> dict[str, _Symbol]:
        body = self._bodies[module]
        symbols = {name: _Symbol(module, name) for name in _variables(body) + _definitions(body)}
        for statement in body:
            symbols |= self._imports(statement)
        return symbols

    def _check(self, module: str) -> None:
        body = self._bodies[module]
        for node in _walk(body):
            match node:
                case ast.Global() | ast.Nonlocal() | ast.alias(name="*"):
                    _refuse(module, ast.unparse(node))
                case ast.ImportFrom(level=level) if level:
                    _refuse(module, ast.unparse(node))
                case ast.Import(names=names) if any("." in each.name and not each.asname for each in names):
                    _refuse(module, ast.unparse(node))
                case ast.Call(ast.Name(name), [_, attribute, *_]) if name in _BY_NAME:
                    if module in self._merged and not isinstance(attribute, ast.Constant):
                        _refuse(module, ast.unparse(node))
        meanings: dict[str, object] = {}
        for statement in body:
            imports = self._imports(statement)
            if not imports and not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                for name in _definitions([statement]):
                    _refuse(module, f"{name} is bound inside another statement")
            for name in imports or _variables([statement]) + _definitions([statement]):
                meaning = imports.get(name, statement)
                if meanings.setdefault(name, meaning) != meaning:
                    _refuse(module, f"{name} is bound twice")

    def _in_order(self, module: str) -> Iterator[tuple[str, ast.stmt]]:
        if module in self._placed:
            return
        self._placed.add(module)
        for statement in self._bodies[module]:
            for name, symbol in (imports := self._imports(statement)).items():
                if symbol.module in self._merged:
                    yield from self._in_order(symbol.module)
                else:
                    what = (
                        f"from {symbol.module} import {symbol.name}"
                        if symbol.name
                        else f"import {symbol.module}"
                    )
                    yield module, ast.parse(f"{what} as {self.flat_name(symbol, name)}").body[0]
            if not imports and not self._note_constants(module, statement):
                yield module, statement

    def _note_constants(self, module: str, statement: ast.stmt) -> bool:
        """False unless the statement only defines constants."""
        if not isinstance(statement, ast.Assign):
            return False
        self._module = module
        value = self.visit(ast.parse(ast.unparse(statement.value)))
        code = " = ".join(map(ast.unparse, [*statement.targets, value]))
        values: dict[str, Any] = {}
        try:
            exec(code, {"__builtins__": {"const": lambda number: number}}, values)
        except NameError:
            return False
        if not all(isinstance(each, int | str | bytes) for each in values.values()):
            return False
        self._constants |= {_Symbol(module, name): each for name, each in values.items()}
        return True

    # Names

    def _global(self, module: str, name: str) -> ast.expr:
        symbol = self._globals[module].get(name)
        if symbol and symbol.module in self._merged and symbol.module != module and symbol.name:
            return self._imported(symbol.module, symbol.name)
        if symbol and symbol.module in self._merged and not symbol.name:
            _refuse(module, f"the module {name} is used as a value")
        if symbol in self._constants:
            return ast.parse(repr(self._constants[symbol]), mode="eval").body
        keeps_name = not symbol or (symbol.module == module and module not in self._merged)
        return ast.Name(name if keeps_name else self.flat_name(symbol, name), ast.Load())  # type: ignore[arg-type]

    def _imported(self, module: str, name: str) -> ast.expr:
        if name not in self._globals[module] and module not in _COMPAT:
            _refuse(self._module, f"{module} has no {name}")
        value = self._global(module, name)
        if self._module not in self._merged and name in self._globals[module] and isinstance(value, ast.Name):
            _refuse(self._module, f"{module}.{name} is no constant")
        return value

    @contextmanager
    def _function_scope(self, variables: list[str], definitions: Iterable[str] = ()) -> Iterator[None]:
        outer = self._locals, self._members
        first = 1 + max((int(name[1:]) for name in self._locals.values() if name[1:].isdigit()), default=-1)
        numbered = {name: f"_{first + at}" for at, name in enumerate(dict.fromkeys(variables))}
        same = {name: name for name in (*definitions, *self._keywords.intersection(variables))}
        self._locals, self._members = self._locals | numbered | same, ()
        yield
        self._locals, self._members = outer

    def _renamed(self, name: str) -> ast.expr:
        if name in self._members:
            return ast.Name(name)
        return ast.Name(self._locals[name]) if name in self._locals else self._global(self._module, name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        renamed = self._renamed(node.id)
        return ast.Name(renamed.id, node.ctx) if isinstance(renamed, ast.Name) else renamed

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id not in self._locals:
            symbol = self._globals[self._module].get(node.value.id)
            if symbol and symbol.module in self._merged and not symbol.name:
                if not isinstance(node.ctx, ast.Load):
                    _refuse(self._module, f"{ast.unparse(node)} is bound twice")
                return self._imported(symbol.module, node.attr)
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.name = ast.unparse(self._renamed(node.name))
        outer, self._members = self._members, _variables(node.body) + _definitions(node.body)
        self._check_members(node)
        self.generic_visit(node)
        self._members = outer
        return node

    def _check_members(self, node: ast.ClassDef) -> None:
        """Until a member is bound, its name still means the global."""
        unbound = set(self._members)
        for statement in node.body:
            for each in _in_scope([statement]):
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load) and each.id in unbound:
                    _refuse(self._module, f"{each.id} is both a global and a member of {node.name}")
            unbound -= {*_variables([statement]), *_definitions([statement])}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = ast.unparse(self._renamed(node.name))
        if "micropython.asm_thumb" in map(ast.unparse, node.decorator_list):
            return node
        node.decorator_list = list(map(self.visit, node.decorator_list))
        with self._parameters_scope(node.args, node.body):
            node.body = list(map(self.visit, node.body))
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        with self._parameters_scope(node.args, [node.body]):
            node.body = self.visit(node.body)
        return node

    @contextmanager
    def _parameters_scope(self, arguments: ast.arguments, body: list[Any]) -> Iterator[None]:
        self.generic_visit(arguments)  # the defaults belong to the scope outside
        parameters = [node for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]
        with self._function_scope([each.arg for each in parameters] + _variables(body), _definitions(body)):
            for parameter in parameters:
                parameter.arg = self._locals[parameter.arg]
            yield

    def _visit_comprehension(self, node: _Comprehension) -> ast.AST:
        first = node.generators[0]
        outermost, first.iter = self.visit(first.iter), ast.Constant(None)  # as a default does
        with self._function_scope(_variables([each.target for each in node.generators])):
            self.generic_visit(node)
        first.iter = outermost
        return node

    visit_GeneratorExp = visit_ListComp = visit_SetComp = visit_DictComp = _visit_comprehension


def is_for_types(node: ast.AST) -> TypeGuard[ast.If]:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def _refuse(module: str, cause: str) -> NoReturn:
    raise ValueError(f"{module} cannot be linked: {cause}")


def _walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    return [each for node in nodes for each in ast.walk(node)]


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all that they hold, but for what is inside another scope."""
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | _Comprehension):
            yield from _in_scope(ast.iter_child_nodes(node))


def _variables(body: Iterable[ast.AST]) -> list[str]:
    return [
        node.id for node in _in_scope(body) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def _definitions(body: Iterable[ast.AST]) -> list[str]:
    """The names that a scope binds by `def`, `class`, `import` or `except`."""
    kinds = ast.FunctionDef | ast.ClassDef | ast.alias | ast.ExceptHandler
    names = (
        getattr(node, "asname", None) or node.name for node in _in_scope(body) if isinstance(node, kinds)
    )
    return [name for name in names if name]


def _with_builtins(body: list[ast.stmt]) -> list[ast.stmt]:
    """MicroPython fills a table before it grows it, so to find that a name is no global it reads them all."""
    names = {node.id for node in _walk(body) if isinstance(node, ast.Name) and hasattr(builtins, node.id)}
    return [ast.ImportFrom("builtins", [ast.alias(name)], 0) for name in sorted(names)] + body


def _attributes(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        match node:
            case ast.Attribute(attr=name):
                names.add(name)
            case ast.Call(ast.Name(function), [_, ast.Constant(str(name)), *_]) if function in _BY_NAME:
                names.add(name)
    return names


def _only_binds(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return all(ast.unparse(each).startswith(_PURE_DECORATORS) for each in statement.decorator_list)
    if isinstance(statement, ast.Assign):
        effects = [
            node for node in ast.walk(statement) if isinstance(node, ast.Call | ast.Subscript | ast.Attribute)
        ]
        return all(isinstance(getattr(node, "ctx", None), ast.Load) or _is_const(node) for node in effects)
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _is_const(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "const"


def _without_unused(body: list[ast.stmt], kept: Collection[str], used_apart: set[str]) -> list[ast.stmt]:
    """Each pass drops the globals and the members of classes that nothing names. That may free more."""
    nodes = _walk(body)
    read = [node for node in nodes if not isinstance(getattr(node, "ctx", None), ast.Store)]
    names = {*kept, *(node.id for node in read if isinstance(node, ast.Name))}
    members = names | used_apart | _attributes(nodes)
    members |= {
        node.name for node in nodes if isinstance(node, ast.FunctionDef) and node.name.startswith("__")
    }

    def is_used(statement: ast.stmt, used: set[str]) -> bool:
        bound = _variables([statement]) + _definitions([statement])
        return not _only_binds(statement) or any(name in used for name in bound)

    body = [statement for statement in body if is_used(statement, names)]
    for definition in body:
        if isinstance(definition, ast.ClassDef):
            definition.body = [each for each in definition.body if is_used(each, members)] or [ast.Pass()]
    return body if len(_walk(body)) == len(nodes) else _without_unused(body, kept, used_apart)

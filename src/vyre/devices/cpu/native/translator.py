"""Compile the Python of the native runtime to LLVM IR.

Every value is an i64, pointers included, which 64-bit calling conventions allow. There are
assignments, `if`, `while`, `for` over a range, `return`, integer operators, and calls.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

from vyre.devices.cpu.llvm import Code

_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "shl", ast.RShift: "ashr"},
}
_TESTS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


def translate(*modules: ModuleType, hot: Collection[str] | None) -> str:
    """The IR of all the functions of `modules`, whose names gain the prefix "vyre_".

    Only those that are `hot` are optimised, since that takes four times as long. None means all.
    """
    definitions, declarations = [], {}
    for module in modules:
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.FunctionDef):
                function = _Function(node, vars(module), hot is None or node.name in hot)
                definitions.append(function.text)
                declarations.update(function.code.declarations)
    return "\n".join([*definitions, *declarations.values()])


class _Function:
    def __init__(self, node: ast.FunctionDef, scope: dict[str, Any], is_hot: bool) -> None:
        self.code = code = Code()
        self.scope = scope
        self.slots: dict[str, str] = {}
        names = [arg.arg for arg in node.args.args]
        for name in names:
            self.assign(name, f"%{name}.in")
        self.block(node.body)
        code.do("ret i64 0")
        params = ", ".join(f"i64 %{name}.in" for name in names)
        attributes = "" if is_hot else " noinline optnone"
        self.text = code.definition(f"define i64 @vyre_{node.name}({params}){attributes}")

    def assign(self, name: str, value: str) -> None:
        if name not in self.slots:
            self.slots[name] = self.code.alloca("i64")
        self.code.do(f"store i64 {value}, ptr {self.slots[name]}")

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        code = self.code
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Name(name)], value):
                self.assign(name, self.value(value))
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                self.assign(name, self.value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                code.do(f"ret i64 {self.value(value) if value else 0}")
                code.start(code.label("after"))
            case ast.If(test, then, otherwise):
                yes, no, done = code.label("then"), code.label("else"), code.label("joined")
                self.test(test, yes, no)
                for label, arm in ((yes, then), (no, otherwise)):
                    code.start(label)
                    self.block(arm)
                    code.jump(done)
                code.start(done)
            case ast.While(test, body, []):
                head, inside, done = code.label("loop"), code.label("body"), code.label("left")
                code.enter(head)
                self.test(test, inside, done)
                code.start(inside)
                self.block(body)
                code.jump(head)
                code.start(done)
            case ast.For(ast.Name(name) as index, ast.Call(ast.Name("range"), [stop]), body, []):
                self.assign(name, "0")
                step = ast.AugAssign(index, ast.Add(), ast.Constant(1))
                self.statement(ast.While(ast.Compare(index, [ast.Lt()], [stop]), [*body, step], []))
            case _:
                raise SyntaxError(f"not native code: {ast.unparse(node)}")

    def test(self, node: ast.expr, yes: str, no: str) -> None:
        code = self.code
        match node:
            case ast.BoolOp(operator, [*leading, last]):
                for operand in leading:
                    more = code.label("more")
                    self.test(
                        operand, *((more, no) if isinstance(operator, ast.And) else (yes, more))
                    )
                    code.start(more)
                self.test(last, yes, no)
            case ast.UnaryOp(ast.Not(), operand):
                self.test(operand, no, yes)
            case ast.Compare(left, [kind], [right]):
                a, b = self.value(left), self.value(right)
                code.branch(code(f"icmp {_TESTS[type(kind)]} i64 {a}, {b}"), yes, no)
            case _:
                code.branch(code(f"icmp ne i64 {self.value(node)}, 0"), yes, no)

    def value(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name) if name in self.slots:
                return self.code(f"load i64, ptr {self.slots[name]}")
            case ast.BinOp(left, operator, right):
                a, b = self.value(left), self.value(right)
                return self.code(f"{_OPERATORS[type(operator)]} i64 {a}, {b}")
            case ast.UnaryOp(ast.USub(), operand):
                return self.code(f"sub i64 0, {self.value(operand)}")
            case ast.Call(callee, args, []):
                return self.call(callee, [self.value(arg) for arg in args])
        known = self.constant(node)
        if isinstance(known, FunctionType):
            return f"ptrtoint (ptr @vyre_{known.__name__} to i64)"
        return str(int(known))

    def constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.scope[name]
            case ast.Attribute(base, name):
                return getattr(self.constant(base), name)
        raise SyntaxError(f"not native code: {ast.unparse(node)}")

    def call(self, callee: ast.expr, args: list[str]) -> str:
        code, words = self.code, [("i64", arg) for arg in args]
        match callee:
            case ast.Name("min" | "max" as name):
                return code.call("i64", f"llvm.s{name}.i64", *words)
            case ast.Attribute(ast.Name("c"), "call"):
                target = code(f"inttoptr i64 {args.pop(0)} to ptr")
            case ast.Attribute(ast.Name("c"), name):
                return code.call("i64", name, *words)
            case _ if instructions := getattr(self.constant(callee), "instructions", None):
                results: list[str] = []
                for template in instructions:
                    text = template.format(*results, **dict(zip("abc", args, strict=False)))
                    if text.startswith(("store", "call void")):
                        code.do(text)
                    else:
                        results.append(code(text))
                return results[-1] if results else "0"
            case _:
                target = f"@vyre_{self.constant(callee).__name__}"
        return code(f"call i64 {target}({', '.join(f'i64 {arg}' for arg in args)})")

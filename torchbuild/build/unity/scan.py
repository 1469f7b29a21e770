"""Find what a C++ file would leak into the files that follow it in a unity group.

This is a lexer with a scope stack, not a parser. Where it cannot follow a file, the file is compiled alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?\*/|R"(?P<fence>\w*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'
                 |\d[\w.']*)
       |(?P<directive>^[ \t]*\#(?:\\\n|/\*.*?\*/|[^\n])*)
       |[A-Za-z_]\w*|::|->|\S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(\w*)(.*)", re.DOTALL)
_WORD = re.compile(r"[A-Za-z_]\w*")
_GUARD = re.compile(r"\s*#\s*(pragma\s+once|ifndef\s+(\w+)\s*#\s*define\s+\2\b)")
# The branch for builds that take all operators' headers at once. PyTorch's default is one header for each.
_ALL_OPERATORS = re.compile(r"(?<=#ifndef AT_PER_OPERATOR_HEADERS\n)(?:#include.*\n)+")
_INCLUDED = re.compile(r'[<"]([^>"]+)')
# Declared inside a kernel, it still belongs to the namespace, where one name can have only one type.
_SHARED_MEMORY = re.compile(r"extern __shared__ ([^;\[]+) (\w+) \[")
_MAKES_LOCAL = {"static", "constexpr", "inline", "template", "typedef", "using", "namespace"}
_TYPE_KEYWORDS = {"struct", "class", "union", "enum"}
_NOT_NAMES = {"operator", "decltype", "noexcept", "const", "final", "static_assert", "alignas", "sizeof", "void", "int"}
_AFTER_A_NAME = {"(", "=", ";", "[", "{", ",", ":", "final"}
_HARMLESS_PRAGMA = re.compile(r"omp|once|unroll|warning|message|(GCC|clang)\s+(diagnostic|unroll|loop|ivdep)")
# These only make a header refuse to be included.
_HARMLESS_SWITCHES = {"TORCH_ASSERT_ONLY_METHOD_OPERATORS", "TORCH_ASSERT_NO_OPERATORS"}


@dataclass
class Leaks:
    local_names: set[str] = field(default_factory=set)
    """Declared at namespace scope and meant for this file only."""
    aliases: set[tuple[str, str]] = field(default_factory=set)
    """Local names that only stand for something else, with their definitions: two files may agree on one."""
    mentioned_names: set[str] = field(default_factory=set)
    macros: set[str] = field(default_factory=set)
    lasting_macros: set[str] = field(default_factory=set)
    """Those that are still defined at its end."""
    header_switches: set[str] = field(default_factory=set)
    """Macros defined ahead of an #include, which may change what it declares."""
    using_directives: set[str] = field(default_factory=set)
    must_be_alone: bool = False
    includes: list[str] = field(default_factory=list)
    is_guarded: bool = False
    """Including it a second time adds nothing."""
    namespaces: set[str] = field(default_factory=set)
    """Those that it opens, in full, as at::native."""
    definitions: set[str] = field(default_factory=set)
    """The local names in full."""
    exclusive: set[str] = field(default_factory=set)
    """The definitions of a function's type, a dispatch stub or a constant. Kernels' headers reuse such names."""
    lookups: set[tuple[str, ...]] = field(default_factory=set)
    """For each qualifier, what the compiler tries: at::native::detail, then at::detail, for detail::f in at::native."""


def scan(text: str) -> Leaks:
    leaks = Leaks()
    tokens = list(_code_tokens(_ALL_OPERATORS.sub("", text), leaks))
    leaks.mentioned_names |= {
        token for before, token in pairwise(["", *tokens]) if before not in (".", "->") and token.isidentifier()
    }
    for element_type, name in _SHARED_MEMORY.findall(" ".join(tokens)):
        leaks.local_names.add(name)
        leaks.aliases.add((name, element_type))
    leaks.is_guarded |= not tokens
    scopes: list[str | None] = []  # None is an unnamed namespace; "" is extern "C"
    _read_declarations(_noting_qualifiers(tokens, scopes, leaks), scopes, leaks)
    return leaks


def _enclosing(scopes: Sequence[str | None]) -> list[str]:
    """The full names of the open namespaces, outermost first."""
    parts = "::".join(filter(None, scopes)).split("::")
    return ["::".join(parts[:depth]) for depth in range(1, len(parts) + 1) if parts[0]]


def _in_full(name: str, scopes: Sequence[str | None]) -> str:
    return "::".join([*filter(None, scopes), name])


def _noting_qualifiers(tokens: list[str], scopes: list[str | None], leaks: Leaks) -> Iterator[str]:
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if after == "::" and before not in ("::", "namespace") and token.isidentifier():
            leaks.lookups.add(tuple(f"{namespace}::{token}" for namespace in reversed(_enclosing(scopes))))
        yield token


def _code_tokens(text: str, leaks: Leaks) -> Iterator[str]:
    has_code = False
    for match in _TOKEN.finditer(text):
        if match["directive"]:
            leaks.is_guarded |= not has_code and bool(_GUARD.match(text, match.start()))
            _read_directive(match["directive"], leaks)
        elif not match["skip"]:
            has_code = True
            yield match[0]


def _read_directive(line: str, leaks: Leaks) -> None:
    ((kind, name, rest),) = _DIRECTIVE.findall(line)
    if kind in ("define", "undef"):
        leaks.macros.add(name)
        leaks.lasting_macros.discard(name)
        if kind == "define" and name not in _HARMLESS_SWITCHES:
            leaks.lasting_macros.add(name)
        leaks.mentioned_names.update(_WORD.findall(rest))
    elif kind == "include":
        leaks.includes += _INCLUDED.findall(rest)[:1]
        leaks.header_switches |= leaks.macros - _HARMLESS_SWITCHES
        leaks.must_be_alone |= bool(re.search(r"\.(c|cc|cpp|cu)[\">]", rest))
    elif kind == "pragma" and not _HARMLESS_PRAGMA.match(name + rest):
        leaks.must_be_alone = True


def _read_declarations(tokens: Iterator[str], scopes: list[str | None], leaks: Leaks) -> None:
    statement: list[str] = []
    for token in tokens:
        if token == "}":
            if not scopes:
                leaks.must_be_alone = True
                return
            scopes.pop()
            statement = []
        elif token == "{" and "namespace" in statement:
            scopes.append("".join(statement[statement.index("namespace") + 1 :]) or None)
            leaks.namespaces.update(_enclosing(scopes))
            statement = []
        elif token == "{" and statement[-1:] == ["extern"]:
            scopes.append("")
            statement = []
        elif token == "{":
            body = _until_closed(tokens, "{", "}", leaks)
            _declare([*statement, token], scopes, leaks)
            if "enum" in statement and not {"class", "struct", "("} & set(statement):
                leaks.local_names.update(name for before, name in pairwise([",", *body]) if before == ",")
            # In "struct X {...} name;" and "typedef struct {...} Name;" more names follow the body.
            statement = ["static"] if _TYPE_KEYWORDS & set(statement) and "(" not in statement else []
        elif token == ";":
            _declare([*statement, token], scopes, leaks)
            statement = []
        elif token == "(":
            inside = _until_closed(tokens, "(", ")", leaks)
            if inside[:1] == ["*"]:  # a pointer to a function has its name in here
                statement += inside[1:2]
            if statement[-1:] == ["DECLARE_DISPATCH"]:  # its last argument names a type for one signature
                leaks.definitions.add(stub := _in_full("".join(inside[-1:]), scopes))
                leaks.exclusive.add(stub)
            statement += ["(", ")"]
        else:
            statement.append(token)
    leaks.must_be_alone |= bool(scopes)


def _until_closed(tokens: Iterator[str], opener: str, closer: str, leaks: Leaks) -> list[str]:
    depth, inside = 1, list[str]()
    for token in tokens:
        depth += (token == opener) - (token == closer)
        if depth == 0:
            return inside
        inside.append(token)
    leaks.must_be_alone = True  # the branches of an #if open different numbers of brackets
    return inside


def _declare(statement: list[str], scopes: list[str | None], leaks: Leaks) -> None:
    if "using" in statement and "=" not in statement:
        scope = "::".join(filter(None, scopes))
        target = statement[statement.index("using") + 1 : -1]
        if target[:1] == ["namespace"]:
            leaks.using_directives.add(f"{scope} <- {''.join(target[1:]).lstrip(':')}")
        return
    if statement[0] in ("using", "namespace") and statement[2:3] == ["="]:
        if statement[-3:-1] == ["::", statement[1]]:
            return  # "using Tensor = at::Tensor" is a using-declaration by another spelling
        leaks.aliases.add((statement[1], f"{scopes} {' '.join(statement)}"))
    words = set(statement)
    is_constant = "const" in words and ("(" not in words or "=" in words)
    defines_type = bool(words & _TYPE_KEYWORDS) and statement[-1] == "{"
    if None in scopes or words & _MAKES_LOCAL or is_constant or defines_type:
        names = set(_declared_names(statement))
        leaks.local_names |= names
        leaks.definitions.update(_in_full(name, scopes) for name in names)
        if statement[0] == "using" and "(" in words:
            leaks.exclusive.add(_in_full(statement[1], scopes))
        elif statement[0] == "constexpr" and "=" in words and "(" not in statement[: statement.index("=")]:
            leaks.exclusive.update(_in_full(name, scopes) for name in names)
    # A member function must be specialised before any file has used it.
    leaks.must_be_alone |= statement[:3] == ["template", "<", ">"] and _specialises_a_member(statement)


def _specialises_a_member(statement: list[str]) -> bool:
    outline = " ".join(statement[place] for place in _depth_zero(statement))
    return bool(re.search(r":: \w+ (> )?\(", outline))


def _depth_zero(statement: list[str]) -> Iterator[int]:
    """The places of the tokens that stand outside angle brackets."""
    depth = 0
    for place, token in enumerate(statement):
        depth = max(0, depth + (token == "<") - (token == ">"))
        if not depth:
            yield place


def _declared_names(statement: list[str]) -> Iterator[str]:
    for place in _depth_zero(statement[:-1]):
        before, token, after = ["", *statement][place : place + 3]
        if token in ("=", ":") or (token == "->" and before == ")"):
            return
        is_macro_call = token.isupper() and after == "(" and before in ("", ")", "static")
        if token.isidentifier() and after in _AFTER_A_NAME and before != "::" and not is_macro_call:
            yield from {token} - _NOT_NAMES - _TYPE_KEYWORDS - _MAKES_LOCAL

"""The ast-grep rules that find definitions, for every language that it parses.

Its bundled outline rules cover 15 of the 29, and stop two levels down, which misses a method of a class in a module.
Here every definition is a top-level item. ast-grep does not look inside an item, so a definition that holds others is
matched by its name alone, and its signature is made of one line break for each line that it spans.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

Rule = dict[str, object]
SCOPE = "scope"
"""The kind of a block that names the parent of what it holds but defines nothing, such as Rust's `impl`."""
_NAME: Rule = {"pattern": "$NAME"}
# Annotations come before the name's line, so their line breaks are removed as well.
_LINE_BREAKS = {"replace": {"source": "$WHOLE", "replace": r"\A(?:[ \t]*[@\[#].*\n)+|[^\n]+", "by": ""}}
_PARSER_NAMES = {"C#": "CSharp", "C++": "Cpp"}


class Definition(NamedTuple):
    """`nested` is also looked for inside a function."""

    kind: str
    rule: Rule
    name: str = "$NAME"
    holds_others: bool = False
    nested: bool = False


def _any(nodes: str) -> Rule:
    return {"any": [{"kind": node} for node in nodes.split()]}


def _child(field: str, rule: Rule = _NAME) -> Rule:
    return {"has": {"field": field, **rule}}


def _first(nodes: str, rule: Rule = _NAME) -> Rule:
    return {"has": {**_any(nodes), **rule}}


def _below(nodes: str, rule: Rule = _NAME) -> Rule:
    return {"has": {**_any(nodes), "stopBy": "end", **rule}}


def _leaf(kind: str, nodes: str, *conditions: Rule, name: str = "$NAME", nested: bool = False) -> Definition:
    return Definition(kind, {"all": [_any(nodes), *(conditions or [_child("name")])]}, name, nested=nested)


def _holder(kind: str, nodes: str, names: str, *conditions: Rule, field: str | None = "name") -> Definition:
    whole: Rule = {"all": [_any(nodes), *conditions], "pattern": "$WHOLE"}
    inside = {**whole, "field": field} if field else whole
    return Definition(kind, {**_any(names), **_NAME, "inside": inside}, holds_others=True)


def _skipped(nodes: str) -> Definition:
    return Definition(SCOPE, _any(nodes), "-")


def _holders(names: str, **nodes: str) -> list[Definition]:
    return [_holder(kind, each, names) for kind, each in nodes.items()]


def _leaves(**nodes: str) -> list[Definition]:
    return [_leaf(kind, each) for kind, each in nodes.items()]


def _javascript(*, typed: bool) -> list[Definition]:
    functions = "arrow_function function_expression generator_function"
    is_function = _child("value", _any(functions))
    at_top: Rule = {"inside": {"inside": _any("program export_statement")}}
    names, field = ("type_identifier", "public_field_definition") if typed else ("identifier", "field_definition")
    title = _child("arguments", _first("string template_string", {"nthChild": 1, **_NAME}))
    return [
        _leaf("function", "function_declaration generator_function_declaration method_definition", nested=True),
        _leaf("function", "variable_declarator", is_function, _child("name"), nested=True),
        _leaf("function", "pair", is_function, _child("key")),
        _leaf("function", field, is_function, _child("name" if typed else "property")),
        _leaf("function", "function_expression"),
        _leaf(
            "function",
            "assignment_expression",
            _child("right", _any(functions)),
            {"not": _child("left", {"regex": r"^module\.exports$|\["})},
            _child("left"),
        ),
        _leaf("test", "call_expression", _child("function", {"regex": r"^(?:it|test)(?:\.\w+)?$"}), title),
        _holder("class", "class_declaration class" + " abstract_class_declaration" * typed, names),
        _holder("variable", "variable_declarator", "identifier", at_top, {"not": {"regex": r"^\w+ = require\("}}),
        *(
            [
                *_leaves(interface="interface_declaration", type="type_alias_declaration", enum="enum_declaration"),
                *_leaves(function="function_signature method_signature abstract_method_signature"),
                _holder("module", "internal_module", "identifier"),
            ]
            if typed
            else []
        ),
    ]


def _c(names: str = "identifier") -> list[Definition]:
    declarator = _child("declarator", {**_any(names), **_NAME})
    return [
        _leaf("function", "function_definition", _below("function_declarator", declarator)),
        _leaf("macro", "preproc_def preproc_function_def", _child("value", {"regex": "."}), _child("name")),
        _leaf("enum", "enum_specifier", _first("enumerator_list", {}), _child("name")),
        _leaf("type", "type_definition", _child("declarator", {"kind": "type_identifier", **_NAME})),
        _holder("struct", "struct_specifier union_specifier", "type_identifier", _first("field_declaration_list", {})),
    ]


def _elixir(words: str) -> Rule:
    return _child("target", {"regex": f"^(?:{words})$"})


def _elixir_function() -> Definition:
    head: Rule = {"any": [{"kind": "identifier", **_NAME}, {"kind": "call", **_child("target")}]}
    guarded: Rule = {"kind": "binary_operator", **_child("left", head)}
    named = _first("arguments", {"has": {"nthChild": 1, "any": [head, guarded]}})
    return _leaf("function", "call", _elixir("defp?|defmacrop?|defguardp?|defdelegate"), named)


def _hcl_block(*labels: str) -> Definition:
    parts = [("identifier", "$NAME"), *(("string_lit", label) for label in labels)]
    each = [_first(node, {"nthChild": place, "pattern": label}) for place, (node, label) in enumerate(parts, 1)]
    return _leaf("block", "block", *each, name=".".join(label for _, label in parts))


def _zig(kind: str, node: str) -> Definition:
    return _holder(kind, "variable_declaration", "identifier", _first(node, {}), field=None)


_GO_RECEIVER = _child("receiver", _below("type_identifier", {"pattern": "$OWNER"}))
_HEADING: Rule = {"pattern": {"context": "# $NAME", "selector": "inline"}}
_RUST_TYPES = "type_identifier generic_type scoped_type_identifier"
_DART_SIGNATURES = "function_signature getter_signature setter_signature"
_DEFINITIONS: dict[str, list[Definition]] = {
    "Bash": [_leaf("function", "function_definition"), _leaf("variable", "variable_assignment")],
    "C": _c(),
    "C#": [
        *_leaves(function="method_declaration constructor_declaration local_function_statement"),
        *_leaves(property="property_declaration", enum="enum_declaration", type="delegate_declaration"),
        _leaf("field", "field_declaration", _below("variable_declarator", _child("name"))),
        _holder("class", "class_declaration record_declaration", "identifier"),
        *_holders("identifier", interface="interface_declaration", struct="struct_declaration"),
    ],
    "C++": [
        *_c("identifier field_identifier qualified_identifier destructor_name operator_name"),
        *_leaves(type="alias_declaration concept_definition"),
        _holder("class", "class_specifier", "type_identifier", _first("field_declaration_list", {})),
    ],
    "CSS": [
        _leaf("rule", "rule_set", _first("selectors")),
        _leaf("rule", "keyframes_statement", _first("keyframes_name")),
    ],
    "Dart": [
        _leaf("function", "function_declaration method_declaration", _below(_DART_SIGNATURES, _child("name"))),
        *_leaves(function="function_signature", enum="enum_declaration", constant="static_final_declaration"),
        _holder("class", "class_declaration mixin_declaration extension_declaration", "identifier"),
    ],
    "Elixir": [
        _elixir_function(),
        _leaf("test", "call", _elixir("test"), _first("arguments", _first("string"))),
        Definition(
            "module",
            {
                "kind": "alias",
                **_NAME,
                "inside": {"inside": {"kind": "call", "pattern": "$WHOLE", **_elixir("defmodule|defprotocol")}},
            },
            holds_others=True,
        ),
    ],
    "Go": [
        _leaf("method", "method_declaration", _GO_RECEIVER, _child("name"), name="$OWNER.$NAME"),
        *_leaves(function="function_declaration", type="type_spec type_alias"),
        *_leaves(constant="const_spec", variable="var_spec"),
    ],
    "Haskell": _leaves(function="function bind", type="data_type newtype type_synonym", interface="class"),
    "HCL": [_hcl_block("$TYPE", "$LABEL"), _hcl_block("$LABEL"), _hcl_block()],
    "HTML": [
        _leaf("element", "attribute", {"regex": "^id="}, _below("attribute_value")),
    ],
    "Java": [
        *_leaves(function="method_declaration constructor_declaration", constant="enum_constant"),
        _leaf("field", "field_declaration constant_declaration", _child("declarator", _child("name"))),
        _holder("class", "class_declaration record_declaration", "identifier"),
        _holder("interface", "interface_declaration annotation_type_declaration", "identifier"),
        _holder("enum", "enum_declaration", "identifier"),
    ],
    "JavaScript": _javascript(typed=False),
    "JSON": [_leaf("key", "pair", _child("key")), _skipped("array")],
    "Kotlin": [
        _leaf("function", "function_declaration", _first("simple_identifier")),
        _leaf("property", "property_declaration", _first("variable_declaration", _first("simple_identifier"))),
        _leaf("type", "type_alias", _first("type_identifier")),
        _holder("class", "class_declaration object_declaration", "type_identifier", field=None),
    ],
    "Lua": [
        _leaf("function", "function_declaration"),
        _leaf("function", "field", _child("value", _any("function_definition")), _child("name")),
        _leaf(
            "function",
            "assignment_statement",
            _first("expression_list", _first("function_definition", {})),
            _first("variable_list"),
        ),
    ],
    "Markdown": [_leaf("heading", "atx_heading setext_heading", _below("inline", _HEADING))],
    "Nix": [_holder("variable", "binding", "attrpath", field="attrpath")],
    "PHP": [
        _leaf("function", "function_definition method_declaration"),
        _leaf("constant", "const_element", _first("name")),
        _holder("class", "class_declaration trait_declaration", "name"),
        *_holders("name", interface="interface_declaration", enum="enum_declaration"),
    ],
    "Python": [
        _leaf("function", "function_definition"),
        _leaf("variable", "assignment", _child("left", {"kind": "identifier", **_NAME})),
        _holder("class", "class_definition", "identifier"),
    ],
    "Ruby": [
        _leaf("function", "method singleton_method"),
        _leaf("constant", "assignment", _child("left", {"kind": "constant", **_NAME})),
        _leaf("test", "call", _child("method", {"regex": "^(?:it|test)$"}), _child("arguments", _first("string"))),
        *(_holder(kind, kind, "constant scope_resolution") for kind in ("class", "module")),
    ],
    "Rust": [
        *_leaves(function="function_item function_signature_item", struct="struct_item union_item", enum="enum_item"),
        *_leaves(type="type_item", constant="const_item static_item", macro="macro_definition"),
        _holder("interface", "trait_item", "type_identifier"),
        _holder("module", "mod_item", "identifier", _first("declaration_list", {})),
        _holder(SCOPE, "impl_item", _RUST_TYPES, field="type"),
    ],
    "Scala": [
        *_leaves(function="function_definition function_declaration", type="type_definition"),
        _leaf("variable", "val_definition var_definition", _child("pattern", {"kind": "identifier", **_NAME})),
        _holder("class", "class_definition object_definition", "identifier"),
        *_holders("identifier", interface="trait_definition", enum="enum_definition"),
    ],
    "Solidity": [
        *_leaves(function="function_definition modifier_definition", struct="struct_declaration"),
        *_leaves(enum="enum_declaration", type="event_definition error_declaration"),
        *_leaves(field="state_variable_declaration"),
        *_holders("identifier", contract="contract_declaration library_declaration", interface="interface_declaration"),
    ],
    "Swift": [
        _leaf("function", "function_declaration protocol_function_declaration", _first("simple_identifier")),
        _leaf("function", "init_declaration", _any("init_declaration"), name="init"),
        *_leaves(property="property_declaration", type="typealias_declaration"),
        _holder("class", "class_declaration", "type_identifier"),
        _holder("interface", "protocol_declaration", "type_identifier"),
        _holder(SCOPE, "class_declaration", "user_type"),
    ],
    "TSX": _javascript(typed=True),
    "TypeScript": _javascript(typed=True),
    "YAML": [_leaf("key", "block_mapping_pair", _child("key")), _skipped("block_sequence")],
    "Zig": [
        _leaf("function", "function_declaration"),
        _leaf("test", "test_declaration", _first("string")),
        _zig("struct", "struct_declaration union_declaration"),
        _zig("enum", "enum_declaration"),
    ],
}
PARSED = frozenset(_DEFINITIONS)


def rules_for(languages: Collection[str]) -> str:
    """A file for `--outline-rules`. Each item's name starts with its kind, as ast-grep's own list of kinds is fixed."""
    documents: list[Rule] = []
    for language in sorted(languages):
        definitions = {f"{language}-{number}": each for number, each in enumerate(_DEFINITIONS[language])}
        functions = [name for name, each in definitions.items() if each.kind == "function"]
        for name, each in definitions.items():
            document: Rule = {
                "id": name,
                "language": _PARSER_NAMES.get(language, language),
                "role": "item",
                "symbolType": "object",
                "rule": each.rule,
                "name": f"{each.kind} {each.name}",
                "signature": "",
            }
            if each.holds_others:
                document |= {"transform": {"LINES": _LINE_BREAKS}, "signature": ".$LINES."}
            documents.append(document)
            if each.nested:
                documents.append({**document, "id": f"{name}-nested", "role": "member", "parentRuleIds": functions})
    return "\n---\n".join(map(json.dumps, documents))

(struct_specifier name: (_) @name body: (_)) @definition.struct
(union_specifier name: (_) @name body: (_)) @definition.union
(enum_specifier name: (_) @name body: (_)) @definition.enum
; The grammar's own query tags these references as definitions.
(enum_specifier name: (_) @name !body) @definition.none
(union_specifier name: (_) @name !body) @definition.none
(preproc_def name: (_) @name value: (_)) @definition.define
(preproc_function_def name: (_) @name) @definition.macro
(type_definition declarator: (pointer_declarator declarator: (type_identifier) @name)) @definition.type
(type_definition declarator: (array_declarator declarator: (type_identifier) @name)) @definition.type
(type_definition declarator: (function_declarator declarator: (type_identifier) @name)) @definition.type
(type_definition
  declarator: (function_declarator declarator: (parenthesized_declarator (pointer_declarator declarator: (_) @name)))) @definition.type
; A function defined by a macro, such as `SYSCALL_DEFINE0(getpid) {`.
(function_definition
  type: (type_identifier) @macro
  declarator: (parenthesized_declarator (identifier) @name)
  (#match? @macro "^[A-Z_][A-Z0-9_]+$")) @definition.function

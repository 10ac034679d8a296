// Prints the layout of the CPython whose headers it is compiled with, as Rust.
#define Py_BUILD_CORE 1
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
typedef _PyInterpreterFrame Frame;
#else
typedef PyFrameObject Frame;
#endif

#define NUMBER(name, value) printf("%s: %zu, ", #name, (size_t)(value))
#define FIELD(name, type, field) NUMBER(name, offsetof(type, field))

static void threads(void) {
    FIELD(interpreters, _PyRuntimeState, interpreters.head);
    FIELD(main_thread, _PyRuntimeState, main_thread);
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(interpreter_collecting, PyInterpreterState, gc.collecting);
#if SINCE(11)
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(thread_chunk, PyThreadState, datastack_chunk);
#else
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(12)
    FIELD(interpreter_modules, PyInterpreterState, imports.modules);
    FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
#else
    FIELD(interpreter_modules, PyInterpreterState, modules);
    FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
    FIELD(gil_locked, struct _gil_runtime_state, locked);
    NUMBER(gil_bytes, sizeof(struct _gil_runtime_state));
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_id, PyThreadState, id);
    FIELD(thread_pthread, PyThreadState, thread_id);
    FIELD(thread_context, PyThreadState, context);
#if SINCE(13)
    FIELD(thread_frame, PyThreadState, current_frame);
#elif SINCE(11)
    FIELD(thread_frame, PyThreadState, cframe);
    printf("cframe_frame: Some(%zu), ", offsetof(_PyCFrame, current_frame));
#else
    FIELD(thread_frame, PyThreadState, frame);
#endif
#if SINCE(14)
    FIELD(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#endif
}

static void frames(void) {
#if SINCE(13)
    FIELD(frame_code, Frame, f_executable);
    FIELD(frame_position, Frame, instr_ptr);
#elif SINCE(11)
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_position, Frame, prev_instr);
#else
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_position, Frame, f_lasti);
#endif
#if SINCE(12)
    FIELD(frame_entry, Frame, owner);
#if SINCE(14)
    NUMBER(least_entry, FRAME_OWNED_BY_INTERPRETER);
#else
    NUMBER(least_entry, FRAME_OWNED_BY_CSTACK);
#endif
#elif SINCE(11)
    FIELD(frame_entry, Frame, is_entry);
    NUMBER(least_entry, 1);
#endif
#if SINCE(11)
    FIELD(frame_previous, Frame, previous);
    FIELD(frame_locals, Frame, localsplus);
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
    printf("executing: %d, ", FRAME_EXECUTING);
#else
    FIELD(frame_previous, Frame, f_back);
    FIELD(frame_locals, Frame, f_localsplus);
    FIELD(frame_values, Frame, f_valuestack);
    FIELD(generator_frame, PyGenObject, gi_frame);
#endif
#if SINCE(14)
    FIELD(frame_top, Frame, stackpointer);
#elif SINCE(11)
    FIELD(frame_top, Frame, stacktop);
#elif SINCE(10)
    FIELD(frame_top, Frame, f_stackdepth);
    FIELD(generator_state, Frame, f_state);
    printf("executing: %d, ", FRAME_EXECUTING);
#else
    FIELD(frame_top, Frame, f_stacktop);
    FIELD(generator_state, Frame, f_executing);
    printf("executing: 1, ");
#endif
#if defined(Py_GIL_DISABLED) && SINCE(14)
    FIELD(frame_copy, Frame, tlbc_index);
    FIELD(code_copies, PyCodeObject, co_tlbc);
#endif
}

static void code(void) {
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if SINCE(11)
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    FIELD(code_name, PyCodeObject, co_name);
#endif
#if SINCE(10)
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(12)
    FIELD(code_version, PyCodeObject, co_version);
#endif
}

static void objects(void) {
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(text_state, PyASCIIObject, state);
    PyASCIIObject text = {.state.kind = 1};
    unsigned state;
    memcpy(&state, &text.state, sizeof state);
    NUMBER(text_kind_shift, __builtin_ctz(state));
    NUMBER(ascii_data, sizeof(PyASCIIObject));
    NUMBER(wide_data, sizeof(PyCompactUnicodeObject));
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(set_mask, PySetObject, mask);
    FIELD(set_table, PySetObject, table);
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
#if SINCE(11)
    FIELD(values_items, PyDictValues, values);
    FIELD(keys_index_bytes, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(keys_kind, PyDictKeysObject, dk_kind);
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indices, PyDictKeysObject, dk_indices);
#else
    // These versions do not install the header that has them.
    NUMBER(keys_count, 32);
    NUMBER(keys_indices, 40);
#endif
}

int main(void) {
    printf("Layout { minor: %d, ", PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
    printf("is_free_threaded: true, ");
#endif
    threads(), frames(), code(), objects();
#if SINCE(13)
    // The runtime's own table has some of them, by which a build that differs is noticed.
#define CHECK(entry, type, field) printf("(%zu, %zu), ", offsetof(_Py_DebugOffsets, entry), offsetof(type, field))
    printf("checks: &[");
    CHECK(runtime_state.interpreters_head, _PyRuntimeState, interpreters.head);
    CHECK(interpreter_state.threads_head, PyInterpreterState, threads.head);
    CHECK(interpreter_state.gc, PyInterpreterState, gc);
    CHECK(interpreter_state.imports_modules, PyInterpreterState, imports.modules);
    CHECK(thread_state.current_frame, PyThreadState, current_frame);
    CHECK(thread_state.thread_id, PyThreadState, thread_id);
    CHECK(thread_state.datastack_chunk, PyThreadState, datastack_chunk);
    CHECK(interpreter_frame.owner, Frame, owner);
    CHECK(code_object.co_code_adaptive, PyCodeObject, co_code_adaptive);
    printf("], ");
#endif
    puts("..Layout::NONE }");
}

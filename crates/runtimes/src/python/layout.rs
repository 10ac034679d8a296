//! Where a version of CPython has what. Each number is an offset in the structure that its name begins with.

macro_rules! layout {
    ($($field:ident)*) => {
        /// An offset is 0 where a version has no such field.
        #[derive(Debug)]
        pub struct Layout {
            pub minor: u8,
            pub is_free_threaded: bool,
            /// Where a thread's `thread_frame` leads to a `_PyCFrame`, and not to a frame.
            pub cframe_frame: Option<u16>,
            /// A generator's state while it runs.
            pub executing: i8,
            /// Offsets in `_Py_DebugOffsets`, and what they must hold.
            pub checks: &'static [(usize, u64)],
            $(pub $field: u16,)*
        }

        impl Layout {
            pub(super) const NONE: Layout =
                Layout { minor: 0, is_free_threaded: false, cframe_frame: None, executing: 0, checks: &[], $($field: 0,)* };
        }
    };
}

layout! {
    interpreters main_thread runtime_gil
    interpreter_next interpreter_collecting interpreter_threads interpreter_modules interpreter_gil
    gil_holder gil_locked gil_bytes
    thread_next thread_interpreter thread_id thread_pthread thread_context thread_chunk thread_frame thread_tasks
    frame_code frame_position frame_previous frame_entry least_entry frame_locals frame_values frame_top frame_copy
    generator_frame generator_state
    code_name code_file code_lines code_first_line code_bytecode code_version code_copies
    object_type object_size type_name type_dict_offset type_flags type_keys
    bytes_data text_state text_kind_shift ascii_data wide_data tuple_items function_closure set_mask set_table
    dict_keys dict_values values_items keys_index_bytes keys_kind keys_count keys_indices
}

impl Layout {
    /// Each call to the interpreter then begins with a frame that has no function.
    pub fn has_shims(&self) -> bool {
        self.minor >= 12
    }
}

/// A layout at its addresses in one process.
#[derive(Clone, Copy, Debug)]
pub struct PythonTables {
    pub layout: &'static Layout,
    /// Of `_PyRuntime`.
    pub runtime: u64,
    /// From the first of the interpreter's code to the last.
    pub code: (u64, u64),
    pub has_greenlets: bool,
}

/// What a cookie is made of before 3.12.
pub const OLD_TEXT_LENGTH: u16 = 16;
pub const OLD_TEXT_START: u16 = 48;
pub const HASHED_NAME_BYTES: u16 = 64;

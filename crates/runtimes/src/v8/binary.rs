//! Finding V8 in a file, and the constants with which it describes its objects for debuggers.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use dawdle_elf::ElfFile;
use rustc_hash::FxHashMap;

use crate::runtime::Unsupported;

const CONSTANT: &str = "v8dbg_";
const BUILTINS: [&str; 2] = ["v8_Default_embedded_blob_code_", "v8_Default_embedded_blob_code_size_"];
/// A stripped file still exports the functions that give those.
const BUILTINS_GETTERS: [&str; 2] =
    ["_ZN2v88internal7Isolate23CurrentEmbeddedBlobCodeEv", "_ZN2v88internal7Isolate27CurrentEmbeddedBlobCodeSizeEv"];
/// The starts of the names under which the loop runs timers, immediates and the ends of jobs.
const OTHER_CALLBACKS: [&str; 4] =
    ["_ZN4node11Environment9RunTimers", "_ZN4node11Environment14CheckImmediate", "uv__work_done", "_ZN4node2fs9After"];
/// With compressed pointers it is 0.
const SMI_SHIFT: u16 = 31;

/// Offsets count from an object's start, which is one below a pointer to it.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub function_shared: u16,
    pub shared_type: u16,
    pub shared_script: u16,
    /// Its number within its script.
    pub shared_number: u16,
    pub(super) shared_name: u16,
    pub(super) script_type: u16,
    pub(super) scope_type: u16,
    pub(super) scope_first_variable: u16,
    pub(super) bytecode_type: u16,
    pub(super) bytecode_start: u16,
    pub(super) code_type: u16,
    pub(super) instructions_type: u16,
    pub(super) byte_array_types: [u16; 2],
    /// In a `Code` object. The first has the data for deoptimisation, and then the positions.
    pub(super) code_tables: u16,
    pub(super) code_start: u16,
    pub(super) code_bytes: u16,
    pub(super) deopt_literals: u16,
    pub(super) deopt_inlined: u16,
    pub(super) deopt_function: u16,
}

/// Addresses are the file's own.
pub struct Binary {
    pub path: PathBuf,
    pub layout: Layout,
    pub builtins: Builtins,
    /// The functions under which JavaScript runs that no socket has called for.
    pub other_callbacks: Vec<Range<u64>>,
}

#[derive(Clone, Copy)]
pub enum Builtins {
    At {
        start: u64,
        bytes: u32,
    },
    /// The variables that have those, once V8 has started.
    In {
        start: u64,
        bytes: u64,
    },
}

impl Binary {
    pub fn of(file: &Arc<ElfFile>, path: &Path) -> Option<Result<Binary, Unsupported>> {
        // This spares other files a search of their symbols.
        path.file_name()
            .map(|name| name.to_string_lossy())
            .filter(|name| name.trim_start_matches("lib").starts_with("node"))?;
        let symbols =
            file.symbols_starting(&[&[CONSTANT][..], &BUILTINS, &BUILTINS_GETTERS, &OTHER_CALLBACKS].concat());
        // The program may only start the library.
        symbols.keys().find(|name| name.starts_with(OTHER_CALLBACKS[0]) || name.starts_with(CONSTANT))?;
        let number = |address: u64| file.loaded_from(address).and_then(|data| data.bytes.u32_at(0)).unwrap_or(0);
        // A field's name ends in its type, which changes from version to version.
        let constants = FxHashMap::from_iter(symbols.iter().filter_map(|(name, at)| {
            let name = name.strip_prefix(CONSTANT)?;
            Some((if name.starts_with("class_") { name.rsplit_once("__")?.0 } else { name }, number(at.start) as u16))
        }));
        let variable = |getter: &str| {
            let start = symbols.get(getter)?.start;
            file.machine.addresses_loaded(&file.loaded_from(start)?.bytes.array_at::<24>(0)?, start).first().copied()
        };
        let builtins = match BUILTINS.map(|name| symbols.get(name)) {
            [Some(start), Some(bytes)] => Some(Builtins::At { start: start.start, bytes: number(bytes.start) }),
            _ => (variable(BUILTINS_GETTERS[0]).zip(variable(BUILTINS_GETTERS[1])))
                .map(|(start, bytes)| Builtins::In { start, bytes }),
        };
        let is_callback = |name: &str| OTHER_CALLBACKS.iter().any(|start| name.starts_with(start));
        let other_callbacks =
            symbols.iter().filter(|(name, _)| is_callback(name)).map(|(_, code)| code.clone()).collect();
        let found = Layout::of(&constants).zip(builtins);
        Some(
            found.map(|(layout, builtins)| Binary { path: path.into(), layout, builtins, other_callbacks }).ok_or_else(
                || {
                    Unsupported(format!(
                        "JavaScript frames are missing: {} does not describe its V8 as Node 18 to 24 do. \
                 `node --perf-basic-prof` would name its compiled code",
                        path.display()
                    ))
                },
            ),
        )
    }
}

impl Layout {
    fn of(constants: &FxHashMap<&str, u16>) -> Option<Layout> {
        let get = |names: &str| names.split('|').find_map(|name| constants.get(name).copied());
        let field = |names: &str| get(names).filter(|&offset| offset < 128);
        get("SmiShiftSize").filter(|&shift| shift == SMI_SHIFT)?;
        let byte_array = get("type_ByteArray__BYTE_ARRAY_TYPE")?;
        // Up to Node 18, a `Code` object has the instructions in itself.
        let (code_type, stream) =
            (get("type_Code__CODE_TYPE")?, get("type_InstructionStream__INSTRUCTION_STREAM_TYPE"));
        let is_node_18 =
            stream.is_none() && get("class_JSFunction__code").is_some() && get("class_Code__flags") == Some(48);
        let or_in_18 = |value: Option<u16>, its: u16| value.or(is_node_18.then_some(its));
        Some(Layout {
            function_shared: field("class_JSFunction__shared")?,
            shared_type: get("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            shared_script: field("class_SharedFunctionInfo__script|class_SharedFunctionInfo__script_or_debug_info")?,
            shared_number: field("class_SharedFunctionInfo__flags").filter(|&flags| flags <= 56)? + 4,
            shared_name: field("class_SharedFunctionInfo__name_or_scope_info")?,
            script_type: get("type_Script__SCRIPT_TYPE")?,
            scope_type: get("type_ScopeInfo__SCOPE_INFO_TYPE")?,
            scope_first_variable: field("scopeinfo_idx_first_vars")?,
            bytecode_type: get("type_BytecodeArray__BYTECODE_ARRAY_TYPE")?,
            bytecode_start: field("class_BytecodeArray__data")?,
            code_type,
            instructions_type: or_in_18(stream, code_type)?,
            byte_array_types: [byte_array, get("type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE").unwrap_or(byte_array)],
            // Each version leaves some of these out.
            code_tables: or_in_18(field("class_Code__deoptimization_data"), 16).unwrap_or(8),
            code_start: get("class_Code__instruction_start").unwrap_or(40),
            code_bytes: field("class_Code__instruction_size").unwrap_or(56),
            deopt_literals: or_in_18(field("DeoptimizationDataLiteralArrayIndex"), 2)?,
            deopt_inlined: or_in_18(field("DeoptimizationDataInliningPositionsIndex"), 7)?,
            deopt_function: or_in_18(
                field("DeoptimizationDataSharedFunctionInfoIndex|DeoptimizationDataWrappedSharedFunctionInfoIndex"),
                6,
            )?,
        })
    }
}

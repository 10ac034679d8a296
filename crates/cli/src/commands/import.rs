//! `dawdle import`, and the import that every command makes when it is given a perf.data.

use std::io::{self};

use anyhow::{anyhow, bail, ensure};
use dawdle_perf_import::ImportOptions;
use dawdle_text::{counted, plain, quoted, size};

use super::record::invoker::Invoker;
use crate::{
    args::{common::DEFAULT_FILE, import::Import},
    input::{
        open::{self, Contents},
        perf_data::{refuse_to_replace, usual_options},
    },
    output::{
        destination::write_error,
        file::Output,
        terminal::{self, warn_of},
    },
};

pub fn run(arguments: &Import) -> anyhow::Result<()> {
    let (input, output) = (arguments.file.as_path(), arguments.output.as_path());
    if let Some(list) = &arguments.kallsyms {
        dawdle_elf::open_regular(list).map_err(|error| anyhow!("cannot read {}: {}", list.display(), plain(&error)))?;
    }
    ensure!(
        input.exists(),
        "there is no {}. Make one with `perf record -g -- COMMAND`, or name another file",
        input.display()
    );
    let Contents::PerfData(recording) = open::open(input)? else {
        bail!("{} is not a perf.data. If it is a dawdle profile, every command reads it as it is", input.display());
    };
    let mut options = ImportOptions {
        method: arguments.unwind,
        symfs: arguments.symfs.clone(),
        kallsyms: arguments.kallsyms.clone(),
        ..usual_options(arguments.debug.search())
    };
    if arguments.dump_raw {
        options.raw_dump = Some(Box::new(io::stdout()));
        let imported = recording.import(input, io::sink(), options)?;
        imported.damage.iter().for_each(|damage| warn_of(damage, input));
        return Ok(());
    }
    refuse_to_replace(input, output)?;
    let create = || Output::create(output, Invoker::from_sudo().map(|invoker| invoker.owner()))?.refuse_terminal();
    // A path that cannot be written is refused at once, and an import that is interrupted leaves nothing behind.
    let device = Some(create()?).filter(|output| !output.is_regular());
    let (mut profile, imported) = recording.convert(input, options)?;
    let mut out = device.map_or_else(create, Ok)?;
    io::copy(&mut profile, &mut out.file).map_err(|error| write_error(output, error))?;
    out.commit()?;

    imported.damage.iter().for_each(|damage| warn_of(damage, input));
    imported.kernel_problem.iter().for_each(|why| terminal::warn(format_args!("the kernel has no names: {why}")));
    let name = quoted(&output.to_string_lossy());
    let (samples, waits) = (counted(imported.samples, "sample"), counted(imported.waits, "wait"));
    let argument = if output == DEFAULT_FILE { String::new() } else { format!(" {name}") };
    terminal::say(format_args!(
        "{samples} and {waits} are in {name} ({}). Next: dawdle report{argument}",
        size(imported.file_bytes)
    ));
    Ok(())
}

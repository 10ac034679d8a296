//! Reading a `perf.data` as a profile.

use std::{
    fs::File,
    io::{Seek, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, anyhow, ensure};
use dawdle_elf::DebugSearch;
use dawdle_perf_import::{ImportError, ImportOptions, ImportProgress, Imported, PerfData};
use dawdle_text::{counted, percent, plain, size};
use dawdle_unwind::Method;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::{consts::SIGINT, flag};

use crate::{args::common::DEFAULT_FILE, commands::record::status_line::StatusLine, output::destination::identity};

pub fn usual_options(search: DebugSearch) -> ImportOptions {
    ImportOptions { method: Method::Auto, search, symfs: None, kallsyms: None, raw_dump: None }
}

pub fn refuse_to_replace(input: &Path, output: &Path) -> anyhow::Result<()> {
    let is_same = |input: &Path| identity(input).is_some_and(|input| Some(input) == identity(output));
    ensure!(
        !is_same(input) && !is_same(&input.join("data")),
        "{} is a perf.data, which a profile must not replace. Give -o another name, such as {DEFAULT_FILE}",
        output.display()
    );
    Ok(())
}

/// A perf.data that has been opened.
pub struct Recording {
    data: Box<PerfData>,
    /// Once it is set, Ctrl-C ends dawdle.
    is_interruptible: Option<Arc<AtomicBool>>,
}

impl Recording {
    pub fn open(path: &Path, head: &[u8], file: File) -> anyhow::Result<Recording> {
        // Ctrl-C is how a `perf record` at the other end of a pipe is stopped, and its last records are yet to come.
        let is_interruptible = (!file.metadata()?.is_file()).then(Arc::<AtomicBool>::default);
        if let Some(is_set) = &is_interruptible {
            flag::register_conditional_default(SIGINT, is_set.clone())?;
            flag::register(SIGINT, is_set.clone())?;
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let data = PerfData::open(head, file, folder).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Recording { data: Box::new(data), is_interruptible })
    }

    /// The profile, in a file without a name.
    pub fn convert(self, path: &Path, options: ImportOptions) -> anyhow::Result<(File, Imported)> {
        let in_memory = |_| rustix::fs::memfd_create("profile", rustix::fs::MemfdFlags::CLOEXEC).map(File::from);
        let mut profile = tempfile::tempfile().or_else(in_memory)?;
        let imported = self.import(path, profile.try_clone()?, options)?;
        profile.rewind()?;
        Ok((profile, imported))
    }

    pub(crate) fn import(
        self,
        path: &Path,
        out: impl Write + 'static,
        options: ImportOptions,
    ) -> anyhow::Result<Imported> {
        // Each program and library that has frames stays open.
        let open_files = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        let is_dump = options.raw_dump.is_some();
        let mut line = match self.is_interruptible {
            _ if is_dump => StatusLine::hidden(),
            Some(_) => StatusLine::below_output(),
            None => StatusLine::at_cursor(),
        };
        let imported = self.data.import(out, options, &mut |progress| line.show(|| status(progress)));
        self.is_interruptible.iter().for_each(|is_set| is_set.store(true, Ordering::Relaxed));
        imported.map_err(|error| match error {
            ImportError::Write(error) if is_dump => error.into(),
            ImportError::Write(error) => {
                anyhow!("cannot write a temporary file: {}. Free some space, or set TMPDIR", plain(&error))
            }
            error => anyhow!(error).context(format!("cannot read {}", path.display())),
        })
    }
}

fn status(progress: ImportProgress) -> String {
    let ImportProgress::Reading { bytes, total_bytes, events } = progress else { return "naming frames".into() };
    let read = total_bytes.map_or_else(|| size(bytes), |total| format!("{} of {}", percent(bytes, total), size(total)));
    format!("importing: {read} · {}", counted(events, "event"))
}

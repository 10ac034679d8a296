//! Naming frames on a thread of its own, so that reading debug information never holds up capture.

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use dawdle_elf::{DebugSearch, ElfFile, Name, Namer, Origin, debug_packages};
use dawdle_profile::{FrameId, Language, ModuleId, ModuleNotes, Writer};
use rustc_hash::FxHashMap;

/// A module's symbols are dropped when no frame has needed them for this long.
const IDLE: Duration = Duration::from_secs(10);
const NICENESS: i32 = 10;

pub(crate) struct Subject {
    pub file: Arc<ElfFile>,
    pub origin: Origin,
}

pub(crate) struct Wanted {
    pub frame: FrameId,
    pub address: u64,
    pub function_start: Option<u64>,
}

type Batch = FxHashMap<ModuleId, (Subject, Vec<Wanted>)>;

enum Question {
    Names(Batch),
    /// The modules' ids are about to be used again.
    Forget,
}

enum Answer {
    /// One for each question, after its other answers.
    Done,
    Names(Vec<(FrameId, Vec<Name>)>),
    Notes(ModuleId, ModuleNotes),
}

pub(crate) struct Naming {
    batch: Batch,
    questions: Option<Sender<Question>>,
    answers: Receiver<Answer>,
    asked: u64,
    answered: u64,
    /// So many questions were about an earlier profile.
    stale: u64,
}

impl Naming {
    pub fn start(search: DebugSearch, reads_debug_info: bool, suggests_packages: bool) -> io::Result<Naming> {
        let ((questions, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().name("dawdle-names".into()).spawn(move || {
            _ = rustix::process::nice(NICENESS);
            let (namers, incomplete) = Default::default();
            Worker { search, outbox, namers, incomplete, reads_debug_info, suggests_packages }.run(&inbox);
        })?;
        Ok(Naming { batch: Batch::default(), questions: Some(questions), answers, asked: 0, answered: 0, stale: 0 })
    }

    pub fn ask(&mut self, module: ModuleId, subject: impl FnOnce() -> Subject, wanted: Wanted) {
        self.batch.entry(module).or_insert_with(|| (subject(), Vec::new())).1.push(wanted);
    }

    /// Sends the questions asked since last time, and writes the answers that are ready.
    fn exchange(&mut self, writer: &mut Writer) {
        if !self.batch.is_empty() {
            let batch = std::mem::take(&mut self.batch);
            self.send(Question::Names(batch));
        }
        while let Ok(answer) = self.answers.try_recv() {
            self.write(answer, writer);
        }
    }

    /// The numbers of questions asked and answered.
    pub fn progress(&self) -> (u64, u64) {
        (self.asked, self.answered)
    }

    /// Writes the answers that come within `patience`. True if that was all.
    pub fn settle(&mut self, writer: &mut Writer, patience: Duration) -> bool {
        self.exchange(writer);
        let began = Instant::now();
        while self.answered < self.asked
            && let Ok(answer) = self.answers.recv_timeout(patience.saturating_sub(began.elapsed()))
        {
            self.write(answer, writer);
        }
        self.answered == self.asked
    }

    /// No answer to an earlier question will be written.
    pub fn forget(&mut self) {
        self.batch.clear();
        self.send(Question::Forget);
        self.stale = self.asked;
    }

    /// Writes the remaining answers, for as long as `keep_waiting` says so.
    pub fn finish(&mut self, writer: &mut Writer, keep_waiting: &mut dyn FnMut() -> bool) {
        self.exchange(writer);
        self.questions = None;
        loop {
            match self.answers.recv_timeout(Duration::from_millis(100)) {
                Ok(answer) => self.write(answer, writer),
                Err(RecvTimeoutError::Timeout) if keep_waiting() => {}
                Err(_) => break,
            }
        }
    }

    fn send(&mut self, question: Question) {
        self.asked += u64::from(self.questions.as_ref().is_some_and(|questions| questions.send(question).is_ok()));
    }

    fn write(&mut self, answer: Answer, writer: &mut Writer) {
        match answer {
            Answer::Done => self.answered += 1,
            _ if self.answered < self.stale => {}
            Answer::Names(frames) => frames.iter().for_each(|(frame, names)| write_names(*frame, names, writer)),
            Answer::Notes(module, notes) => writer.module_notes(module, &notes),
        }
    }
}

pub(crate) fn write_names(frame: FrameId, names: &[Name], writer: &mut Writer) {
    let store = |name: &Name| dawdle_profile::Name {
        function: writer.string(&name.function),
        defined_in: writer.string(name.defined_in.as_deref().unwrap_or_default()),
        file: writer.string(name.file.as_deref().unwrap_or_default()),
        line: name.line.unwrap_or(0),
    };
    let stored: Vec<_> = names.iter().map(store).collect();
    writer.names(frame, Language::Native, &stored);
}

pub(crate) fn notes_of(namer: &Namer) -> ModuleNotes {
    ModuleNotes { problem: namer.problem(), debug_package: None, has_debug_info: namer.has_debug_info() }
}

struct Worker {
    search: DebugSearch,
    outbox: Sender<Answer>,
    /// Each with the notes last sent, and when it was last used.
    namers: FxHashMap<ModuleId, (Namer, ModuleNotes, Instant)>,
    /// The modules that have frames without a name.
    incomplete: FxHashMap<ModuleId, Origin>,
    reads_debug_info: bool,
    suggests_packages: bool,
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Question>) {
        loop {
            match inbox.recv_timeout(IDLE) {
                Ok(question) => self.answer(question),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            self.namers.retain(|_, (_, _, used)| used.elapsed() < IDLE);
        }
        self.namers.clear();
        self.suggest_packages();
    }

    fn answer(&mut self, question: Question) {
        match question {
            Question::Names(batch) => {
                batch.into_iter().for_each(|(module, (subject, wanted))| self.name(module, subject, &wanted));
            }
            Question::Forget => self.namers.clear(),
        }
        _ = self.outbox.send(Answer::Done);
    }

    fn name(&mut self, module: ModuleId, Subject { file, origin }: Subject, wanted: &[Wanted]) {
        let (namer, sent, used) = self.namers.entry(module).or_insert_with(|| {
            let namer = match self.reads_debug_info {
                true => Namer::new(file.build_id(), Some(file.clone()), &origin, &self.search),
                false => Namer::without_dwarf(file.clone(), &origin, &self.search),
            };
            (namer, ModuleNotes::default(), Instant::now())
        });
        for some in wanted.chunks(256) {
            let named = some.iter().map(|wanted| (wanted.frame, namer.names(wanted.address, wanted.function_start)));
            let named: Vec<_> = named.filter(|(_, names)| !names.is_empty()).collect();
            if named.len() < some.len() && self.suggests_packages {
                self.incomplete.entry(module).or_insert_with(|| origin.clone());
            }
            _ = self.outbox.send(Answer::Names(named));
        }
        *used = Instant::now();
        if *sent != notes_of(namer) {
            *sent = notes_of(namer);
            _ = self.outbox.send(Answer::Notes(module, sent.clone()));
        }
    }

    fn suggest_packages(&self) {
        let mut modules: Vec<_> = self.incomplete.iter().filter(|(_, origin)| origin.path.is_absolute()).collect();
        modules.sort_by_key(|(_, origin)| Arc::as_ptr(&origin.root));
        for sharing_root in modules.chunk_by(|a, b| Arc::ptr_eq(&a.1.root, &b.1.root)) {
            let paths: Vec<&Path> = sharing_root.iter().map(|(_, origin)| origin.path.as_path()).collect();
            let packages = debug_packages(&sharing_root[0].1.root, &paths);
            for &(&module, origin) in sharing_root {
                let notes =
                    ModuleNotes { debug_package: packages.get(&origin.path).cloned(), ..ModuleNotes::default() };
                _ = self.outbox.send(Answer::Notes(module, notes));
            }
        }
    }
}

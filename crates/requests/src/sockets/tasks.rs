//! Which request each task of an event loop works for.
//!
//! That mostly shows only when the task writes the answer. Until then its time and its calls are kept under an activity
//! of its own, which is no request, and then they are joined to the request's.

use dawdle_events::RequestChange;
use dawdle_profile::StackId;
use rustc_hash::FxHashMap;

use super::{protocols::web::target_of, teller::Teller};

/// A task as it was found in its process's memory.
pub struct SeenTask {
    pub key: u64,
    /// The key of the task that has started it, or started that one, and so on; or its own.
    pub root: u64,
    /// Later tasks have higher numbers.
    pub number: u64,
    /// The method and the target of the request that it says it serves.
    pub serves: Option<Vec<u8>>,
    pub is_running: bool,
    /// Where a root is parked, on into the tasks that it waits for.
    pub stack: StackId,
    /// It can go on within so long of having parked, where that is known.
    pub ready_within_ns: Option<u64>,
    /// The keys under which other threads do work that it awaits.
    pub jobs: Vec<u64>,
}

/// A key is an address, and is soon used again. So none is believed beyond its request's end.
#[derive(Default)]
pub struct Tasks {
    activities: FxHashMap<u64, u64>,
    /// The running task of which only that run is known to be for this activity.
    lent: Option<(u64, u64)>,
    /// The key and the number of the task that has been running at every look since then.
    running: Option<((u64, u64), u64)>,
    /// By key, the activity of work that tasks have given to threads; and by thread, the key of the job that it has.
    jobs: FxHashMap<u64, u64>,
    busy: FxHashMap<u32, u64>,
}

impl Tasks {
    fn known(&self, key: u64, teller: &Teller<'_>) -> Option<u64> {
        self.activities.get(&key).copied().filter(|&activity| teller.requests.is_open(activity))
    }

    fn activity_of(&mut self, time: u64, key: u64, teller: &mut Teller<'_>) -> u64 {
        self.known(key, teller).unwrap_or_else(|| {
            let activity = teller.log.next_activity();
            teller.tell(time, 0, RequestChange::Task(activity));
            self.activities.insert(key, activity);
            activity
        })
    }

    /// The thread is running this task, or with 0 its loop.
    pub fn run(&mut self, time: u64, tid: u32, key: u64, is_new: bool, teller: &mut Teller<'_>) {
        let current = teller.activity_of(tid);
        let activity = match self.lent.take_if(|&mut (lent, _)| lent == key) {
            Some((_, activity)) => activity,
            None if !is_new && (current != 0 || key == 0) => return,
            None if key == 0 => 0,
            None => self.activity_of(time, key, teller),
        };
        if activity != current {
            teller.tell(time, tid, RequestChange::Activity(activity));
        }
    }

    /// A thread that is no event loop has this key.
    pub fn run_job(&mut self, time: u64, tid: u32, key: u64, teller: &mut Teller<'_>) {
        if self.busy.get(&tid) == Some(&key) {
            return;
        }
        let (was_busy, activity) = (self.busy.remove(&tid).is_some(), self.jobs.remove(&key));
        self.busy.extend(activity.map(|_| (tid, key)));
        if was_busy || activity.is_some() {
            teller.tell(
                time,
                tid,
                RequestChange::Activity(activity.filter(|&it| teller.requests.is_open(it)).unwrap_or(0)),
            );
        }
    }

    /// The task works for this request from now on. With `has_been`, it has since the request began.
    pub fn bind(&mut self, time: u64, key: u64, activity: u64, has_been: bool, teller: &mut Teller<'_>) {
        if let Some(task) =
            self.activities.insert(key, activity).filter(|&old| has_been && teller.requests.is_task(old))
        {
            teller.tell(time, 0, RequestChange::Joined { task, activity, since: 0 });
        }
    }

    /// `open` has the target and the activity of each open request, the oldest first.
    pub fn see(&mut self, time: u64, seen: &[SeenTask], open: &[(u64, u64)], teller: &mut Teller<'_>) {
        let mut by_target = FxHashMap::<u64, (Vec<&SeenTask>, Vec<u64>)>::default();
        for task in seen.iter().filter(|task| task.root == task.key) {
            task.serves.iter().for_each(|text| by_target.entry(target_of(text)).or_default().0.push(task));
        }
        open.iter().for_each(|(target, activity)| {
            by_target.get_mut(target).into_iter().for_each(|(_, all)| all.push(*activity))
        });
        // A task may outlive its answer, and then nothing tells which is whose.
        for (mut tasks, requests) in by_target.into_values().filter(|(tasks, requests)| tasks.len() == requests.len()) {
            tasks.sort_by_key(|task| task.number);
            for (task, activity) in tasks.into_iter().zip(requests) {
                if self.known(task.key, teller).is_none_or(|known| teller.requests.is_task(known)) {
                    self.bind(time, task.key, activity, true, teller);
                }
            }
        }
        (self.lent, self.jobs) = Default::default();
        let running = seen.iter().find(|task| task.is_running).map(|task| (task.key, task.number));
        self.running = self.running.filter(|&(key, _)| Some(key) == running).or(running.map(|key| (key, time)));
        // No timer fires while one task has the loop, and all that are set were set before.
        let stalled_since = self.running.map_or(time, |(_, since)| since);
        let ready_since = |within_ns: u64| Some(stalled_since.saturating_add(within_ns)).filter(|&ready| ready <= time);
        for task in seen {
            let own = self.known(task.key, teller).filter(|&own| teller.requests.is_task(own));
            for &job in &task.jobs {
                let activity = self.activity_of(time, task.root, teller);
                self.jobs.insert(job, activity);
            }
            if task.root == task.key && task.stack != StackId::EMPTY {
                let activity = self.activity_of(time, task.key, teller);
                teller.tell(
                    time,
                    0,
                    RequestChange::Parked {
                        activity,
                        stack: task.stack,
                        ready_since: task.ready_within_ns.and_then(ready_since),
                    },
                );
            } else if task.root != task.key && (own.is_some() || task.is_running) {
                // What its key did earlier may have been another task's doing.
                let activity = self.activity_of(time, task.root, teller);
                own.inspect(|&task| teller.tell(time, 0, RequestChange::Joined { task, activity, since: time }));
                self.lent = self.lent.or(task.is_running.then_some((task.key, activity)));
            }
        }
    }

    pub fn sweep(&mut self, teller: &Teller<'_>) {
        self.activities.retain(|_, activity| teller.requests.is_open(*activity));
    }
}

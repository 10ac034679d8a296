// What the Rust beside this folder packs into a page. Times are nanoseconds from the recording's start, unless a field
// says otherwise. A `frame` is an index into `Stacks.frames`, and a `path` one into its other columns.

type Payload = RecordingPayload | DiffPayload;

interface Frame {
  name: string;
  /** A `waking` frame is a function in a waker's stack. The last four are not functions, and stand for something. */
  kind: "user" | "kernel" | "waking" | "cut" | "wait" | "waker" | "group";
  module: string | null;
  language?: "python" | "java" | "javascript";
  short?: string;
}

/** Frame 0 and path 0 are "none". */
interface Stacks {
  frames: Frame[];
  /** For each path, how far back the path of its callers is. */
  backs: number[];
  leaves: number[];
  /** For the path of a whole stack, the path of its frames that matter. */
  keys: number[];
}

interface RecordingPayload {
  page: "recording";
  about: About;
  stats: Stats;
  losses: { cause: string; sentence: string; remedy: string }[];
  findings: Findings;
  /** The critical path of a launched command that had no requests. */
  command: Explained | null;
  stacks: Stacks;
  sites: Sites;
  /** The busiest first. A thread of which thinning left nothing has none. */
  lanes: PackedLane[];
  threads: number;
  processes: number;
  /** Set if there were too many events for a page. */
  thinned: { kept: number; all: number; threshold: number } | null;
  requests: Requests | null;
}

interface Findings {
  sentences: string[];
  stalls: { start: number; ns: number; tid: number | null; who: string; when: string; story: string }[];
  marks: Mark[];
}

/** Its spans count from the start of the recording. */
interface Mark {
  kind: "gap" | "throttled" | "pause";
  label: string;
  spans: Span[];
}

interface About {
  target: string;
  host: string;
  kernel: string;
  engine: string;
  started_unix_ms: number;
  from: number;
  to: number;
  period: number;
  /** The event that weights count, where they are not time. */
  unit: string | null;
  has_waits: boolean;
  /** It is a sum of agents' profiles, in which times and ids are made up. */
  has_timeline: boolean;
  is_damaged: boolean;
  lacks_wakers: boolean;
  lacks_queued: boolean;
  notices: string[];
}

/** As `dawdle stats --json` has them. */
interface Stats {
  samples: number;
  waits: number;
  lost: Record<string, number>;
  stacks: Record<string, number>;
  inferred_stacks: number;
  named_share: number;
  overhead: { kernel_ns: number; recorder_ns: number; setup_ns: number; recorder_peak_bytes: number };
  unnamed: { path: string; debug_package: string | null; has_debug_info: boolean; share: number }[];
  problems: { path: string; problem: string }[];
  counted?: Record<string, number>;
  notes?: string[];
}

/** All that an event has besides its thread and its times, a column for each. */
interface Sites {
  user: number[];
  kernel: number[];
  /** The frame that names a wait; 0 for a sample. */
  wait: number[];
  /** The frame that names the quota for which it was queued, or 0. */
  quota: number[];
  idle: number[];
  inferred: number[];
  /** The frame that names the waker, its path, and the frame that names its very thread. */
  waker: number[];
  waker_path: number[];
  waker_thread: number[];
  family: number[];
  request: number[];
}

interface PackedLane {
  pid: number;
  tid: number;
  name: string;
  process: string;
  /** Microseconds since the lane's previous event. */
  steps: number[];
  /** One more than the site's index, or 0 for the first site that no event has had yet. */
  sites: number[];
  /** The microseconds of a wait whose bounds are exact, or 0. */
  spans: number[];
  /** What an event without a span stands for. */
  weights: number[];
  /** The microseconds of either that were spent waiting for a CPU; -1 for all. */
  queued: number[];
}

interface Requests {
  groups: RequestGroup[];
  /** A filter chose them, so the groups come from a sample. */
  is_estimate: boolean;
  has_unseen: boolean;
  /** A weighted sample of all that were done. Steps are microseconds since the one before. */
  cloud: { steps: number[]; latencies: number[]; names: number[]; weights: number[] };
  /** The slowest first. */
  explained: Explained[];
  tails: { percentile: number; groups: Tail[] }[];
  faults: Record<string, number>;
}

interface RequestGroup {
  name: number;
  count: number;
  /** p50, p99 and the maximum. */
  latencies: number[];
}

/** From and to, since the start of the request. */
type Span = [number, number];

interface Explained {
  name: number;
  pid: number;
  activity: string;
  trace: string | null;
  /** As `dawdle explain` tells it. */
  text: string;
  start: number;
  latency: number;
  typical: number | null;
  outcome: string;
  /** When each thread had the request. */
  stints: { tid: number; spans: Span[] }[];
  /** The largest first; the smallest are left out. */
  parts: Part[];
}

/** What a thread was doing, and where. */
interface Occupation {
  doing: string | null;
  tid: number | null;
  thread: string | null;
  /** The frames that matter, and the few of them that say the most. */
  path: number;
  gist: number;
  /** The file and line in the program's own code. */
  line: string | null;
  state: string | null;
  idle: boolean;
  open: boolean;
  /** These follow "waiting for" and "throttled by". */
  waited_on: string | null;
  quota: string | null;
  /** No thread had the request, although it could go on. */
  ready: boolean;
  /** Those that were measured. */
  spans: Span[];
  cause: Cause | null;
  /** Its cause made it ready. */
  is_woken: boolean;
  /** For a call whose other side was recorded: that process, and its largest parts. */
  server: string | null;
  served: Part[];
}

interface Part extends Occupation {
  ns: number;
  exact: boolean;
  samples: number;
  /** On a command's critical path. */
  command: string | null;
}

interface Cause extends Occupation {
  kind: string;
  pid: number | null;
  activity: string | null;
  name: string | null;
  activities: number;
  passed_over: number;
  /** What it had run in a transaction that it still had open. */
  transaction: string[];
}

interface Tail {
  name: number;
  typical: number;
  tail: number;
  excess: number;
  less: number;
  examined: number;
  parts: Part[];
}

interface DiffPayload {
  page: "diff";
  /** What all times are divided by. */
  per: "second" | "request" | "run";
  unit: string | null;
  /** Before and after. */
  sides: { target: string; duration: number; events: number }[];
  notices: string[];
  running: Change;
  queued: Change | null;
  blocked: Change | null;
  /** Those that are beyond the noise. The first of the names is the one to look for. */
  changes: { kind: "request" | "function" | "wait"; names: string[]; measure: string; change: Change }[];
  stacks: Stacks;
  graphs: DiffGraph[];
}

/** As `dawdle diff --json` has it. */
interface Change {
  before_ns: number;
  after_ns: number;
  verdict: "more" | "less" | "noise";
}

/** A column for each field of a node. Pairs are before and after. */
interface DiffGraph {
  show: string;
  inverted: boolean;
  paths: number[];
  /** What is in none of the node's children. */
  own: [number, number][];
  events: [number, number][];
  /** `null` where there are too few events to tell. */
  noise: (number | null)[];
  verdicts: ("more" | "less" | null)[];
}

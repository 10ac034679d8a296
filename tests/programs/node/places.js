// Sleeps in many kinds of frames, and prints V8's own account of each: when, and the frames with their lines.
const truth = [];
const cell = new Int32Array(new SharedArrayBuffer(4));
const now = () => Number(process.hrtime.bigint());
const sleep = (ms) => Atomics.wait(cell, 0, 0, ms);
Error.stackTraceLimit = 100;
Error.prepareStackTrace = (_, sites) => sites.filter((site) => site.getFileName() === __filename);
let calls = 0;
let pauseAt = -1;

function pause() {
  const frames = new Error().stack.slice(1).map((site) => [site.getFunctionName() ?? "(anonymous)", site.getLineNumber()]);
  const from = now();
  sleep(150);
  truth.push({ from, to: now(), frames: frames.reverse() });
}

function rarely() {
  (calls === pauseAt ? pause : now)();
}

function inner(side) {
  if (++calls % 64 === 0) rarely();
  return side + 1;
}

class Größe {
  area(side) {
    return inner(side) * side;
  }
}

const 値 = (shape, side) => shape.area(side) % 7;

function run(times) {
  let sum = 0;
  for (let side = 0; side < times; side++) sum += 値(new Größe(), side);
  return sum;
}

function pauseAfter(times) {
  for (let round = 0; round < times / 100; round++) run(100);
  pauseAt = (Math.floor(calls / 64) + 1) * 64;
  run(100);
}

// The recorder has some 60 MB of Node to read first, perhaps from disk, and functions move in the meantime.
sleep(1500);
pause();
pauseAfter(0);
pauseAfter(20_000_000);
[2, 1].sort(function compare() {
  pause();
});
console.log(JSON.stringify(truth));
sleep(200);

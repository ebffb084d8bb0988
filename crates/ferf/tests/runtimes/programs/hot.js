// Spends its time on the line that is marked, by the way that its first argument names, for so many seconds.
const { Worker, isMainThread, workerData } = require("node:worker_threads");

function tiny(x) {
  return x * 31 % 10007 * 17 % 10009 * 13 % 10037 * 11 % 10039 * 7 % 10061 * 5 % 10067 * 3 % 10069 * 19 % 10079 * 23 % 10091 * 29 % 10093; // HOT
}

function hot(x) {
  for (let i = 0; i < 20000; i++) x = tiny(x + i);
  return x;
}

function middle(seeds) {
  return seeds.map(hot); // CALLS
}

function outer(end) {
  while (Date.now() < end) middle([1, 2]);
}

function doze(end) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, end - Date.now()); // WAITS
}

if (isMainThread) {
  const end = Date.now() + 1000 * process.argv[3];
  console.log("up");
  if (process.argv[2] === "worker") new Worker(__filename, { workerData: end });
  else if (process.argv[2] === "wait") doze(end);
  else outer(end);
} else {
  outer(workerData);
}

// Three seconds in JIT code, V8's built-ins, regular expressions, zlib and OpenSSL.
const crypto = require("node:crypto");
const zlib = require("node:zlib");

const deadline = Date.now() + 3000;

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function round() {
  const text = JSON.stringify(Array.from({ length: 3000 }, (_, id) => ({ id, name: String(id).repeat(5) })));
  JSON.parse(text).sort((a, b) => b.id - a.id);
  text.match(/\d+/g);
  zlib.gzipSync(text);
  crypto.createHash("sha512").update(text).digest();
  fibonacci(25);
  if (Date.now() < deadline) setImmediate(round);
}

round();

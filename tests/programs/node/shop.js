// Usage: shop.js PORT
function spin(ms) {
  for (const until = Date.now() + ms; Date.now() < until; );
}
function renderReport() {
  spin(400);
}
function rotateLogs() {
  spin(400);
}
function hoard() {
  const kept = [];
  const until = Date.now() + 3000;
  for (let count = 0; count < 3_000_000 && (count % 1000 || Date.now() < until); count++) kept.push({ count, text: [count] });
}

function convert() {
  require("node:child_process").execSync("sleep 0.4");
}

const pages = { "/report": renderReport, "/convert": convert, "/rotate": () => setTimeout(rotateLogs, 0), "/hoard": hoard };
require("node:http")
  .createServer((request, response) => {
    pages[request.url]?.();
    // Its answer is still owed when the timer's callback runs.
    if (request.url === "/rotate") setTimeout(() => response.end(), 5);
    else response.end();
  })
  .listen(Number(process.argv[2]), "127.0.0.1");

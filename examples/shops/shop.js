// A shop with a planted fault: node shop.js PORT

const http = require("node:http");

/** @returns {void} */
function matchAll() {
  const deadline = Date.now() + 200;
  while (Date.now() < deadline);
}

/** @param {http.IncomingMessage} request @param {http.ServerResponse} response @returns {void} */
function serve(request, response) {
  if (request.url === "/search") matchAll();
  response.writeHead(204).end();
}

http.createServer(serve).listen(Number(process.argv[2]), "127.0.0.1");

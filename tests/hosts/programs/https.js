// An HTTPS server and its client, a worker and a child process. Node has its own OpenSSL.
const { execFileSync } = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const https = require("https");
const { Worker } = require("worker_threads");
const zlib = require("zlib");

const [key, cert] = process.argv.slice(2).map((path) => fs.readFileSync(path));
const server = https.createServer({ key, cert }, (request, response) =>
  response.end(zlib.gzipSync(request.url.repeat(20000))),
);

function get(path) {
  const options = { host: "127.0.0.1", port: server.address().port, path, ca: cert, agent: false };
  return new Promise((resolve, reject) =>
    https.get(options, (response) => response.toArray().then(resolve)).on("error", reject),
  );
}

server.listen(0, "127.0.0.1", async () => {
  const digest = crypto.createHash("sha256");
  for (let i = 0; i < 300; i++) digest.update(zlib.gunzipSync(Buffer.concat(await get(`/${i}`))));
  console.log(digest.digest("hex"));
  console.log(execFileSync("echo", ["child"]).toString());
  server.close();
  new Worker("console.log(Buffer.alloc(64 << 20, 1).length)", { eval: true });
});

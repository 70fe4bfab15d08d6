// Runs Mark Nottingham's HTTP cache tests (cache-tests.fyi) through a forward proxy.
import { once } from "node:events";
import net from "node:net";
import path from "node:path";

import * as runner from "http-cache-tests/client/runner.mjs";
import groups from "http-cache-tests/tests/index.mjs";
import fetch from "node-fetch";

// Release 0.4.5 predates RFC 9111. Its author has since reversed, demoted or repaired these tests,
// so they are not scored: Larder follows the RFC (sections 3.2, 4.2.4, 4.3.4 and 5.1) there.
const outdated = new RegExp(
  "^(age-parse-(dup-.*|float|negative|nonnumeric|prefix-twoline|(numeric-)?parameter)" +
    "|stale-close-.*|304-etag-update-response-(Content-(Encoding|MD5|Range)|ETag|Set-Cookie2?))$",
);

// The suite's server starts as it is imported, and would bind every interface and print a banner.
async function startOrigin(folder) {
  const { listen } = net.Server.prototype;
  const { log } = console;
  Object.assign(process.env, {
    npm_config_protocol: "http",
    npm_config_port: "1",
    npm_config_pidfile: path.join(folder, "origin.pid"),
  });
  let origin;
  net.Server.prototype.listen = function () {
    origin = this;
    return listen.call(this, 0, "127.0.0.1");
  };
  console.log = () => {};
  await import("http-cache-tests/server/server.mjs");
  if (!origin.listening) await once(origin, "listening");
  net.Server.prototype.listen = listen;
  console.log = log;
  return `127.0.0.1:${origin.address().port}`;
}

// The suite's client speaks origin-form, so this rewrites each request line to absolute-form.
async function startShim(origin, proxy) {
  const [host, port] = proxy.split(":");
  const shim = net.createServer((client) => {
    const upstream = net.connect(Number(port), host);
    client.on("data", (data) => {
      const request = data
        .toString("latin1")
        .replace(/^([A-Z-]+) (\/\S*) HTTP\/1\.1\r\n/, `$1 http://${origin}$2 HTTP/1.1\r\n`)
        .replace(/\r\nhost: [^\r]*/i, `\r\nHost: ${origin}`);
      upstream.write(request, "latin1");
    });
    upstream.pipe(client);
    client.on("close", () => upstream.destroy()).on("error", () => {});
    upstream.on("error", () => client.destroy());
  });
  await once(shim.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${shim.address().port}`;
}

// Gives { id, kind, failure } for each test that applies to a proxy. A test passes, and has no
// failure, when it and every test it depends on pass.
export async function runSuite(proxy, folder) {
  await runner.runTests(groups, fetch, false, await startShim(await startOrigin(folder), proxy));
  const results = runner.getResults();
  const tests = new Map(groups.flatMap((group) => group.tests).map((test) => [test.id, test]));
  const failure = (id) => {
    if (results[id] !== true) return String(results[id]);
    const unmet = tests.get(id).depends_on?.find(failure);
    return unmet && `needs ${unmet} (${failure(unmet)})`;
  };
  return [...tests.values()]
    .filter((test) => !test.browser_only && !test.cdn_only && !outdated.test(test.id))
    .map(({ id, kind = "required" }) => ({ id, kind, failure: failure(id) }));
}

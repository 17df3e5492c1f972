// Drives headless Chromium over its DevTools pipe.
"use strict";
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { pathToFileURL } = require("node:url");

const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  "--disable-gpu",
  "--disable-dev-shm-usage",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND",
  "--no-sandbox", // It needs privileges that containers lack, and the pages are the test's own.
];
const KEY_CODES = { Enter: 13, Escape: 27, Backspace: 8, Tab: 9 };

class Browser {
  static async start(program, dataFolder) {
    const browser = new Browser(program, dataFolder);
    const { targetId } = await browser.send("Target.createTarget", { url: "about:blank" });
    ({ sessionId: browser.sessionId } = await browser.send("Target.attachToTarget", {
      targetId,
      flatten: true,
    }));
    for (const domain of ["Page", "Runtime", "Network", "Log"])
      await browser.send(`${domain}.enable`);
    await browser.resize(1280, 800);
    return browser;
  }

  constructor(program, dataFolder) {
    this.process = spawn(program, [...FLAGS, `--user-data-dir=${dataFolder}`], {
      stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
    });
    this.exited = once(this.process, "exit");
    this.waiting = new Map();
    this.nextId = 1;
    this.problems = [];
    this.requests = [];
    let rest = "";
    this.process.stdio[4].setEncoding("utf8").on("data", (text) => {
      const messages = (rest + text).split("\0");
      rest = messages.pop();
      for (const message of messages) this.receive(JSON.parse(message));
    });
  }

  receive(message) {
    const { id, method, params } = message;
    if (method === "Runtime.exceptionThrown") this.problems.push(params.exceptionDetails);
    if (method === "Log.entryAdded" && params.entry.level === "error")
      this.problems.push(params.entry);
    if (method === "Network.requestWillBeSent") this.requests.push(params.request.url);
    this.waiting.get(id ?? method)?.(message);
    this.waiting.delete(id ?? method);
  }

  wait(key) {
    const died = this.exited.then(() => Promise.reject(new Error("Chromium has exited")));
    return Promise.race([new Promise((resolve) => this.waiting.set(key, resolve)), died]);
  }

  async send(method, params = {}) {
    const id = this.nextId++;
    this.process.stdio[3].write(
      `${JSON.stringify({ id, method, params, sessionId: this.sessionId })}\0`,
    );
    const { result, error } = await this.wait(id);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async evaluate(expression) {
    const { result, exceptionDetails } = await this.send("Runtime.evaluate", {
      expression,
      returnByValue: true,
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  }

  /** Returns the milliseconds from the start of loading until the page has been painted. */
  async open(path) {
    this.requests = [];
    const loaded = this.wait("Page.loadEventFired");
    await this.send("Page.navigate", { url: pathToFileURL(path).href });
    await loaded;
    return this.painted();
  }

  painted() {
    return this.evaluate(
      "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))",
    );
  }

  resize(width, height, deviceScaleFactor = 1) {
    return this.send("Emulation.setDeviceMetricsOverride", {
      width,
      height,
      deviceScaleFactor,
      mobile: false,
    });
  }

  prefer(scheme) {
    return this.send("Emulation.setEmulatedMedia", {
      features: [{ name: "prefers-color-scheme", value: scheme }],
    });
  }

  text(id) {
    return this.evaluate(`document.getElementById("${id}").textContent`);
  }

  async press(...keys) {
    for (const key of keys) {
      const text = key.length === 1 ? key : key === "Enter" ? "\r" : undefined;
      const event = { key, text, windowsVirtualKeyCode: KEY_CODES[key] };
      await this.send("Input.dispatchKeyEvent", { type: "keyDown", ...event });
      await this.send("Input.dispatchKeyEvent", { type: "keyUp", key });
    }
  }

  /** Moves to `across` (a share of the element's width) and `down` (pixels), and perhaps clicks. */
  async point(id, across, down, { click = false, shift = false } = {}) {
    const box = await this.evaluate(
      `document.getElementById("${id}").getBoundingClientRect().toJSON()`,
    );
    const place = { x: box.x + across * box.width, y: box.y + down, modifiers: shift ? 8 : 0 };
    await this.send("Input.dispatchMouseEvent", { type: "mouseMoved", ...place });
    for (const type of click ? ["mousePressed", "mouseReleased"] : []) {
      await this.send("Input.dispatchMouseEvent", {
        type,
        button: "left",
        clickCount: 1,
        ...place,
      });
    }
  }

  async stop() {
    this.process.stdio[3].end(); // Chromium exits when its pipe closes.
    await this.exited;
  }
}

module.exports = { Browser };

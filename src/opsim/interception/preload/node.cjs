// Makes Node trust opsim and, where there is no seal, leads its connections there.
"use strict";

const fs = require("fs");
const net = require("net");
const tls = require("tls");

const LOCAL = /^(|(.+\.)?localhost|(::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?)$/;

function redirect(settings) {
  const rules = settings.rules.map(([glob, port, passes]) => {
    const name = new RegExp(`^${glob.replace(/\./g, "\\.").replace(/\*/g, ".*")}$`);
    return { name, port, passes };
  });

  function intercepts(host, port) {
    const name = String(host || "").toLowerCase().replace(/\.$/, "");
    const rule = rules.find((each) => each.name.test(name) && [null, port].includes(each.port));
    if (LOCAL.test(name) || (rule && rule.passes)) return false;
    return settings.webPorts.includes(port) || Boolean(rule && rule.port);
  }

  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...args) {
    // net.connect() hands its arguments on as one array.
    const given = Array.isArray(args[0]) ? args[0] : args;
    const options = typeof given[0] === "object" ? given[0] : { port: given[0], host: given[1] };
    const { host, port, path } = options || {};
    if (path || typeof host !== "string" || !intercepts(host, Number(port))) {
      return connect.apply(this, args);
    }
    const proxy = { host: "127.0.0.1", port: settings.port, family: 4, localAddress: undefined };
    return connect.call(this, { ...options, ...proxy }, given.find((a) => typeof a === "function"));
  };
}

// A client that brings its own `ca` does not look at NODE_EXTRA_CA_CERTS.
function trust(settings) {
  const createSecureContext = tls.createSecureContext;
  const authority = fs.readFileSync(settings.authority);
  tls.createSecureContext = (options) => {
    const made = createSecureContext(options);
    if ((options && options.ca) || !process.env.NODE_EXTRA_CA_CERTS) made.context.addCACert(authority);
    return made;
  };
}

const settings = JSON.parse(process.env.OPSIM_INTERCEPT || "{}");
if (settings.authority) trust(settings);
if (settings.port) redirect(settings);
if (fs.existsSync(`${process.env.OPSIM_AGENT}/clock`) && parseInt(process.versions.node) >= 18) require("./agent.cjs");

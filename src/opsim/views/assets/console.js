// Polls the server, which may want a token, stop answering, or restart.

const SLOW_MS = 2000;
const login = byId("login");
let serverId = null;
let operations = [];

async function refresh() {
  const slow = setTimeout(() => isDisconnected() || showConnection("warn", "Waiting for the server"), SLOW_MS);
  try {
    if (serverId === null) await startAfresh();
    const [view, rules] = await Promise.all([readTimeline(), send({ path: "rules" })]);
    if (view && view.server !== serverId) return await startAfresh();
    if (view) {
      showCalls(view);
      suggest("operations", [...operations, ...view.rows.map((row) => row.operation)]);
      suggest("tenants", [...tenants, ...view.rows.map((row) => row.tenant)]);
    }
    showRules(rules);
    if (isDisconnected()) clearOldProblems();
    showConnection("good", "Live");
  } catch (error) {
    showConnection("bad", error.status === 401 ? "Waiting for the token" : error.message);
    if (!(error instanceof RequestError)) throw error;
  } finally {
    clearTimeout(slow);
  }
}

const isDisconnected = () => byId("link").classList.contains("bad");

/** The errors that were shown while the server was away are no longer true. */
function clearOldProblems() {
  for (const problem of document.querySelectorAll("main .problem")) problem.textContent = "";
  reloadPanels();
}

/** At the start, and after a restart: a new process numbers its calls and rules from 1 again. */
async function startAfresh() {
  const requests = [{ path: "timeline", query: { last: 1 } }, { path: "fault-kinds" }, { path: "operations" }];
  const [view, kinds, names] = await Promise.all(requests.map(send));
  serverId = view.server;
  operations = names;
  hasTenants = hasResources = true; // until the server answers 404 for one of them
  showKinds(kinds);
  showRules([]);
  reloadPanels();
  loadPage();
}

function reloadPanels() {
  refreshTenantNow();
  refreshResourcesNow();
}

function showConnection(state, text) {
  byId("link").className = `link ${state}`;
  setText(byId("link"), text);
  document.body.classList.toggle("stale", state !== "good");
}

function askForToken() {
  if (login.open) return;
  setText(byId("login-problem"), token === null ? "" : "The server refused that token.");
  login.showModal();
}

// Not on close, which comes later: a 401 in between would open the dialog again.
login.onsubmit = () => {
  token = byId("token").value.trim() || null;
};

login.onclose = () => {
  byId("token").value = "";
  for (const form of document.forms) form.showCurl?.();
  refreshNow();
  if (serverId) reloadPanels();
};

const refreshNow = poll(refresh, { minPauseMs: 1000, maxPauseMs: 4000 });
byId("address").textContent = location.host;
readFiltersFromAddress();
refreshNow();

// A tenant's services and incidents. A stand-in has no tenants, and then none of this shows.

const MAX_THINGS_SHOWN = 50;
const HEALTH_CHIPS = { HEALTHY: "good", DEGRADED: "warn", DOWN: "bad" };
const tenantChoice = byId("world-tenant");
let tenants = [];
let hasWorld = true;
let shownWorld = "";

async function refreshWorld() {
  if (!hasWorld) return;
  let names, problem = "";
  try {
    showTenants((names = await send({ path: "tenants" })));
    byId("world").hidden = false;
    await readTenant(tenantChoice.value);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.status === 404 && !names) {
      hasWorld = false;
      byId("world").hidden = true;
    }
    if (hasWorld) problem = error.message;
  }
  setText(byId("world-problem"), problem);
}

async function readTenant(name) {
  const state = name && (await send({ path: `tenants/${encodeURIComponent(name)}`, query: { last: MAX_THINGS_SHOWN } }));
  if (name === tenantChoice.value) showWorld(state || { services: [], incidents: [] });
}

function showTenants(names) {
  if (String(names) === String(tenants)) return;
  const chosen = tenantChoice.value || byId("filters").elements.tenant.value;
  if (!names.includes(chosen)) shownWorld = "";
  tenants = names;
  tenantChoice.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function showWorld({ services, incidents, olderIncidents = 0 }) {
  const version = JSON.stringify([services, incidents, olderIncidents]);
  if (version === shownWorld) return;
  shownWorld = version;
  showThings("services", services, services.length, ({ serviceId, health, deployments }) => [
    el("span", el("b", serviceId), el("small", deployments.at(-1)?.version)),
    el(`span.chip.${HEALTH_CHIPS[health]}`, health),
  ]);
  showThings("incidents", incidents.toReversed(), incidents.length + olderIncidents, ({ id, title, serviceId, severity, status, notes }) => [
    el("span", el("b", title), el("small", [id, serviceId, notes.length && counted(notes.length, "note")].filter(Boolean).join(" · "))),
    el("span.chip", severity),
    el(status === "RESOLVED" ? "span.chip.good" : "span.chip", status),
  ]);
}

function showThings(id, things, count, parts) {
  const more = count - MAX_THINGS_SHOWN;
  setText(byId(`${id}-count`), number(count));
  byId(id).replaceChildren(
    ...things.slice(0, MAX_THINGS_SHOWN).map((thing) => el("li", parts(thing))),
    ...(more > 0 ? [el("li.note", `And ${number(more)} more.`)] : []),
  );
}

const refreshWorldNow = poll(refreshWorld, { leastMs: 2000, mostMs: 6000 });

function rereadWorld() {
  hasWorld = hasResources = true;
  shownWorld = "";
  refreshWorldNow();
  refreshResourcesNow();
}

tenantChoice.onchange = rereadWorld;
byId("filters").elements.tenant.addEventListener("input", ({ target }) => {
  if (!tenants.includes(target.value)) return;
  tenantChoice.value = target.value;
  rereadWorld();
});

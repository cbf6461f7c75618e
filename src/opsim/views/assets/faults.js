// The mode, the rules, and the controls that change them.

const MAX_RULES_SHOWN = 100;
const RULE_DEFAULTS = { skip: 0, rate: 1, seed: 0, latencyMs: 0, jitterMs: 0 };
const FIELDS_SHOWN_ELSEWHERE = ["id", "fault", "phase", "on", "mode", "fired", "matched", "spent", "held"];
const modeForm = byId("set-mode");
const ruleForm = byId("add-rule");
let faultKinds = [];
let chosenPhase = null; // the user's choice, kept while a fault without that phase is selected
let shownRules = new Map();

/** Makes a form send `request()`, and show it as curl. `question()` is asked first, if given. */
function control(form, request, { question, done } = {}) {
  const line = commandLine(""), problem = Object.assign(el("p.problem"), { role: "alert" });
  form.append(line, problem);
  form.showCurl = () => setText(line.firstChild, curl(request()));
  form.addEventListener("input", () => {
    problem.textContent = "";
    form.showCurl();
  });
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true" || (question && !confirm(question()))) return;
    problem.textContent = "";
    form.ariaBusy = true;
    try {
      await send(request());
      done?.();
    } catch (error) {
      problem.textContent = error.message;
    }
    form.ariaBusy = false;
    refreshNow();
  };
  form.showCurl();
  return form;
}

/** The filled fields. Text that is no valid number is sent as typed, so that the server refuses it. */
function fieldsOf(form) {
  const filled = [...new FormData(form)].map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
  const isNumber = (name, text) => form.elements[name].inputMode && /^-?(\d+\.?\d*|\.\d+)$/.test(text);
  const numberOf = (text) => (/^-?[1-9]\d*$/.test(text) ? parseJson(text) : Number(text));
  return Object.fromEntries(filled.map(([name, text]) => [name, isNumber(name, text) ? numberOf(text) : text]));
}

function showModeFields() {
  for (const label of modeForm.querySelectorAll("[data-mode]")) {
    label.hidden = label.control.disabled = label.dataset.mode !== modeForm.elements.mode.value;
  }
}

function showKinds(kinds) {
  faultKinds = kinds;
  const { fault } = ruleForm.elements;
  if (String([...fault.options].map(({ value }) => value)) === String(kinds.map(({ name }) => name))) return;
  fault.replaceChildren(...kinds.map(({ name }) => new Option(name, name, false, name === "drop")));
  showKindFields();
  ruleForm.showCurl();
}

function showKindFields() {
  const { fault, phase, latencyMs } = ruleForm.elements;
  const kind = faultKinds.find(({ name }) => name === fault.value);
  phase.replaceChildren(...kind.phases.map((name) => new Option(name, name, false, name === chosenPhase)));
  latencyMs.placeholder = kind.latencyMs;
  byId("own-fields").replaceChildren(
    ...Object.entries(kind.fields).map(([name, defaultValue]) =>
      el("label", name, Object.assign(el("input"), { name, inputMode: "decimal", placeholder: defaultValue ?? "none" })),
    ),
  );
}

function ruleElement(rule) {
  const details = Object.entries(rule)
    .filter(([name, value]) => !FIELDS_SHOWN_ELSEWHERE.includes(name) && RULE_DEFAULTS[name] !== plainNumber(value))
    .map(([name, value]) => `${name}=${pretty(value)}`);
  const form = el(
    "form.rule",
    el("div.what", el("span.chip.injected", `${rule.fault} ${rule.phase}`), el("b", rule.on),
      el("small", [rule.mode && `mode=${rule.mode}`, ...details].filter(Boolean).join(" "))),
    el("span.fired"),
    Object.assign(el("button", "Remove"), { ariaLabel: `Remove ${rule.id}` }),
    el("p.hint"),
  );
  const path = `rules/${encodeURIComponent(rule.id)}`;
  control(form, () => ({ method: "DELETE", path }), { done: () => byId("rules-title").focus() });
  if (!("held" in rule)) return form;
  const release = el("form.release", Object.assign(el("button", "Release"), { ariaLabel: `Release ${rule.id}` }));
  return el("div", form, control(release, () => ({ method: "POST", path: `${path}/release` })));
}

/** Why a rule for one tenant may never fire. */
function tenantHint({ tenant, matched }) {
  if (!tenant || matched) return "";
  if (!hasTenants) return `No call with the header X-Tenant-Id: ${tenant} has matched yet.`;
  if (!tenants.length || tenants.includes(tenant)) return "";
  return `There is no tenant ${tenant}. Known: ${tenants.slice(0, 5).join(", ")}${tenants.length > 5 ? ", …" : "."}`;
}

function showRules(rules) {
  const first = rules.slice(0, MAX_RULES_SHOWN);
  shownRules = new Map(first.map((rule) => [rule.id, shownRules.get(rule.id) ?? ruleElement(rule)]));
  setChildren(byId("rules"), [...shownRules.values()]);
  for (const rule of first) {
    const { id, fired, matched, spent, held } = rule, shown = shownRules.get(id);
    const state = [`fired ${number(fired)} of ${number(matched)}`, spent && "spent", held && `holding ${number(held)}`];
    setText(shown.querySelector(".fired"), state.filter(Boolean).join(", "));
    setText(shown.querySelector(".hint"), tenantHint(rule));
  }
  const more = rules.length - first.length;
  setText(byId("more-rules"), more ? `And ${counted(more, "more rule")}.` : rules.length ? "" : "No rules.");
  const modes = rules.filter(({ mode }) => mode).map(({ mode, tenant }) => (tenant ? `${mode} for ${tenant}` : mode));
  setText(byId("mode"), modes.slice(0, 3).join(", ") + (modes.length > 3 ? ", …" : "") || "none");
  byId("mode").classList.toggle("injected", modes.length > 0);
}

// On the fields themselves, so that they run before the form redraws its curl line.
modeForm.elements.mode.oninput = showModeFields;
ruleForm.elements.fault.oninput = showKindFields;
ruleForm.elements.phase.oninput = ({ target }) => (chosenPhase = target.value);
showModeFields();

// Ignore the second click of a double click, and a held Enter key. They would act twice, or on
// the rule that has moved into the place of a removed one.
const controls = document.querySelector("aside");
controls.addEventListener("click", (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault());
controls.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());

control(modeForm, () => {
  const { mode, ...query } = Object.fromEntries([...new FormData(modeForm)].map(([name, text]) => [name, text.trim()]));
  return { method: "POST", path: `faults/${mode}`, query };
});
control(ruleForm, () => ({ method: "POST", path: "rules", body: fieldsOf(ruleForm) }));
control(byId("clear-rules"), () => ({ method: "POST", path: "faults/reset" }));
control(byId("reset"), () => ({ method: "POST", path: "reset" }), {
  question: () =>
    byId("world").hidden
      ? "Clear the rules and the journal?"
      : "Delete every tenant, in a kept database too, restore the seed data, and clear the rules and the journal?",
  done: () => {
    loadPage();
    reloadPanels();
  },
});
